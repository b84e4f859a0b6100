"""Lists the motion files of a data set, which is a YAML file or a folder."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat

from arena.motion import yaml_files
from arena.motion.formats import READERS
from arena.motion.generated import PREFIX
from arena.motion.options import Options
from arena.utils.errors import DohyoError

SUFFIXES = (".yaml", ".yml")
MAX_FILES = 100_000
"""The most files of any kind that a folder of motions may hold."""
_HEAD_BYTES = 2**12
_log = logging.getLogger("dohyo")


class Entry(Options):
    file: str = ""
    """The motion file of one entry of a data set."""
    name: str = ""
    """The name of the entry's clip, which a skill prior gives to its skill. By default it is the file's name."""
    weight: NonNegativeFloat = 1.0
    """How often the entry is drawn, relative to the other entries of the data set."""

    @property
    def options(self) -> Options:
        return Options(**self.model_dump(include=set(Options.model_fields)))


def path_of(name: str) -> Path:
    if "\0" in name:
        raise DohyoError(f"{name!r} is not a valid file name.")
    return Path(os.path.expanduser(name))


def is_one(name: str) -> bool:
    return bool(name) and (path_of(name).suffix.lower() in SUFFIXES or os.path.isdir(path_of(name)))


def entries(path: Path, shared: Mapping[str, Any]) -> list[Entry]:
    """Returns the entries, with the paths at which their files are found. The `shared` options apply to all."""
    if path.is_dir():
        return [Entry.parse({"file": str(file), **shared}) for file in _motions_in(path)]
    found = []
    for entry in _listed(path, dict(shared)):
        files = {"file": _locate(entry.file, path), "skeleton": entry.skeleton and _locate(entry.skeleton, path)}
        found.append(entry.model_copy(update=files))
    return found


def _motions_in(folder: Path) -> list[Path]:
    """Returns the motion files in a folder and its subfolders, in the order of their names."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
        if len(files) > MAX_FILES:
            raise DohyoError(f"{folder} has more than {MAX_FILES:,} files, the limit for a folder of motions.")
    if not (motions := sorted(filter(_is_motion, files))):
        raise DohyoError(f"The folder {folder} has no motion file. Those end in {', '.join(READERS)}.")
    return motions


def _is_motion(file: Path) -> bool:
    """Tells motions from the licences, notes and AMASS's body shapes that come with them."""
    if file.suffix.lower() in (".txt", ".json"):
        with file.open("rb") as content:
            return re.search(rb'"frames"', content.read(_HEAD_BYTES), re.IGNORECASE) is not None
    return file.suffix.lower() in READERS and not file.name.endswith(("shape.npz", "_stagei.npz"))


def _listed(path: Path, shared: dict[str, Any]) -> list[Entry]:
    content = yaml_files.read(path)
    listed = content.get("motions") if isinstance(content, dict) else None
    if not isinstance(listed, list) or not all(isinstance(each, dict) and each.get("file") for each in listed):
        raise DohyoError(f"{path} needs a list `motions`, each with a `file` and perhaps a `weight`.")
    # A mapping outside the list gets no warning, since it may only define a YAML anchor.
    if ignored := [str(key) for key, value in content.items() if key != "motions" and not isinstance(value, dict)]:
        _log.warning("%s sets %s outside of `motions`, where it has no effect.", path, ", ".join(ignored)[:200])
    try:
        entries = [Entry.parse(each | shared, f"motions.{index}") for index, each in enumerate(listed)]
    except DohyoError as error:
        raise DohyoError(f"In {path}: {error}") from None
    if not any(entry.weight for entry in entries):
        raise DohyoError(f"{path} needs a motion with a weight above 0.")
    return entries


def _locate(name: str, listing: Path) -> str:
    """Finds a file that a data set lists.

    It looks beside the list, then in each folder above it, as MimicKit's lists need, and then in the working folder.
    """
    if Path(name).suffix.lower() in SUFFIXES:
        raise DohyoError(f"{listing} names {name}, and a data set can't hold another.")
    if name.startswith(PREFIX):
        return name
    file = path_of(name.replace("\\", "/"))
    places = [folder / file for folder in (*listing.absolute().parents, Path.cwd())]
    return str(next((place for place in places if place.exists()), places[0]))
