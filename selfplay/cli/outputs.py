"""Checks a command's output file before the command does its work, so that a mistyped name loses nothing.

An output may replace an earlier output of the same kind. It may not replace one of the command's inputs, a file that
belongs to a run, a sweep or a study, or a file of another kind.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from arena.motion import sources
from arena.utils import archives
from arena.utils.errors import DohyoError
from selfplay.store.folder import OWN_FILES, OWN_FOLDERS
from selfplay.utils.files import PathLike, absolute, in_bucket, reaching

_HEAD_BYTES = 2**16
_RECORD_BYTES = 2**28
# A replay or a table can have any name, unless its suffix is that of one of these other formats.
_KNOWN_SUFFIXES = re.compile(
    r"\.(avi|bvh|csv|gif|gz|h5|html?|jpe?g|jsonl?|md|mkv|mov|mp4|np[yz]|onnx|parquet|pdf|pkl|png|py|svg|tsv|txt|webm"
    r"|xlsx?|xml|ya?ml)"
)


class Kind(NamedTuple):
    """A kind of file that a command writes."""

    name: str
    recognises: Callable[[BinaryIO], bool]
    """Whether an open file is of this kind."""
    suffixes: tuple[str, ...]
    needs_suffix: bool = True


def _archive(kind: str) -> Callable[[BinaryIO], bool]:
    def recognises(file: BinaryIO) -> bool:
        try:
            return archives.kind_of(cast(Path, file), kind) == kind  # `ZipFile` also takes an open file.
        except DohyoError:
            return False

    return recognises


def _begins(pattern: bytes) -> Callable[[BinaryIO], bool]:
    return lambda file: re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL) is not None


REPLAY = Kind("a replay", _archive("replay"), (".npz",), needs_suffix=False)
CLIP = Kind("an imported clip", _archive("clip"), (".npz",))
GUIDE = Kind("a guide", _archive("guide"), (".npz",))
EXPORT = Kind("an export of Dohyo's", _begins(rb"\x08.\x12\x05dohyo"), (".onnx",))  # ONNX's version and producer
PAGE = Kind("a report of Dohyo's", _begins(rb".*Dohyo</title>"), (".html", ".htm"))
STANDINGS = Kind("a tournament's table", _begins(rb"name,rating,"), (".csv", ".txt"), needs_suffix=False)
SWEEP = Kind("a sweep's results", _begins(rb'\{"format": \d+,.*"cells"'), (".json",))
_MP4 = Kind("an MP4 video", _begins(rb"....ftyp"), (".mp4",))
_GIF = Kind("a GIF", _begins(rb"GIF8"), (".gif",))
PICTURE = Kind("a PNG picture", _begins(rb"\x89PNG"), (".png",))
RENDERINGS = (_MP4, _GIF, PICTURE)
PLOTS = (PICTURE, Kind("an SVG picture", _begins(rb".*<svg"), (".svg",)), Kind("a PDF", _begins(rb"%PDF"), (".pdf",)))


class _Owner(NamedTuple):
    """A kind of folder that Dohyo keeps. It is recognised by a JSON file with certain keys."""

    name: str
    record: str
    keys: set[str]
    contents: tuple[str, ...]


# A run's report isn't protected, since the command `report` must be able to rewrite it.
_IN_A_RUN = (*OWN_FOLDERS, *set(OWN_FILES) - {"report.html"}, ".lock", ".owner")
_OWNERS = (
    _Owner("run", "config.json", {"format", "config"}, _IN_A_RUN),
    _Owner("study", "study.json", {"format", "phases"}, ("study.json", "episodes", "report.json", "report.html")),
    _Owner("sweep", "sweep.json", {"format", "cells"}, ("sweep.json", "sweep.html")),
)


def check(flag: str, name: PathLike, *kinds: Kind, inputs: Iterable[PathLike] = ()) -> Path:
    """Returns the path that `flag` names if it is safe to write there. Its suffix selects one of the `kinds`."""
    path = absolute(name)
    with reaching(path):
        for source in inputs:
            if _is_same_file(path, source):
                raise DohyoError(f"{flag} would overwrite {source}, which this command reads. Choose another name.")
        _refuse_owned(flag, path)
    check_kind(flag, path, _kind_for(flag, path, kinds))
    return path


def check_kind(flag: str, path: Path, kind: Kind) -> None:
    """Refuses a path that can't be written, or that holds a file of another kind. An empty file may be replaced."""
    with reaching(path):
        if not in_bucket(path):
            _require_writable(path)
        if not path.exists():
            return
        if not path.is_file():
            raise DohyoError(f"{flag} needs a file's name, and {path} is a folder or a device.")
        with path.open("rb") as file:
            is_empty = not file.read(1)
            file.seek(0)
            if not is_empty and not kind.recognises(file):
                raise DohyoError(f"{flag} would overwrite {path}, which isn't {kind.name}. Choose another name.")


def read_by(task: Mapping[str, Any]) -> list[str]:
    """Lists the replay and motion files that a task with these settings reads."""
    bank, motion = task.get("bank"), task.get("motion")
    replays = [str(name) for name in bank] if isinstance(bank, list) else []
    return replays + (sources.files_of(motion) if isinstance(motion, str) else [])


def _kind_for(flag: str, path: Path, kinds: tuple[Kind, ...]) -> Kind:
    suffix = path.suffix.lower()
    for kind in kinds:
        if suffix in kind.suffixes or not (kind.needs_suffix or _KNOWN_SUFFIXES.fullmatch(suffix)):
            return kind
    wanted = ", ".join(kind.suffixes[0] for kind in kinds)
    cure = " `dohyo render` turns the replay into a video." * (kinds == (REPLAY,))
    raise DohyoError(f"{flag} must end in {'one of ' * (len(kinds) > 1)}{wanted}, and {path.name!r} doesn't.{cure}")


def _is_same_file(path: Path, source: PathLike) -> bool:
    """Whether two names refer to one file. On a disk, links and different spellings are resolved."""
    other = absolute(source)
    if in_bucket(path) or in_bucket(other):
        return str(path) == str(other)
    return path.exists() and other.exists() and path.samefile(other)


def _refuse_owned(flag: str, path: Path) -> None:
    """Refuses a name that a run, a study or a sweep uses, even if no file has it yet."""
    for entry in _entries_above(path):
        for owner in _OWNERS:
            if entry.name.lower() in owner.contents and _has_keys(entry.parent / owner.record, owner.keys):
                raise DohyoError(
                    f"{flag} can't write {path}, since {entry.name} belongs to the {owner.name} in {entry.parent}."
                    " Choose another name."
                )


def _entries_above(path: Path) -> Iterator[Path]:
    """Yields the path and all folders above it, both as given and with links resolved."""
    if in_bucket(path):
        yield from (entry for entry in (path, *path.parents) if str(entry).count("/") > 2)
        return
    for spelling in (path, Path(os.path.realpath(path.parent), path.name)):
        yield from (spelling, *spelling.parents)


def _has_keys(record: Path, keys: set[str]) -> bool:
    if not record.is_file():
        return False
    try:
        with record.open("rb") as file:
            content = json.loads(file.read(_RECORD_BYTES))
    except (ValueError, RecursionError):
        return False
    return isinstance(content, dict) and keys <= content.keys()


def _require_writable(path: Path) -> None:
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir():
        raise DohyoError(f"Can't write {path}, because {folder} is not a folder.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise DohyoError(f"Can't write {path}, because you have no permission to write in {folder}.")
