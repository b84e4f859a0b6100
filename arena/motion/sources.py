"""From the name of a motion, in any format, to clips that fit a body."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic
import yaml
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from arena import archives
from arena.body import Lengths
from arena.errors import DohyoError
from arena.motion import bvh, edits, keyframes, performer, quality, replays
from arena.motion import clip as clip_files
from arena.motion.capture import Capture
from arena.motion.clip import Clip
from arena.motion.generated import GENERATED, PREFIX
from arena.motion.retarget import retarget
from arena.settings import Settings

MAX_SET_BYTES = 2**20
_SETS = (".yaml", ".yml")


def _split_pairs(value: Any) -> Any:
    """Lets a mapping be spelled `a=b,c=d`."""
    if isinstance(value, str):
        return {key.strip(): name.strip() for key, _, name in (pair.partition("=") for pair in value.split(","))}
    return value


class Options(Settings):
    """How a file is imported."""

    start: Annotated[NonNegativeFloat, pydantic.Field(le=1e9)] = 0.0
    end: Annotated[PositiveFloat, pydantic.Field(le=1e9)] | None = None
    """Seconds."""
    loop: bool | None = None
    """By default, as the file says."""
    mirror: bool = False
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    joints: Annotated[dict[str, str], pydantic.BeforeValidator(_split_pairs)] = {}
    """Of a BVH file: for a part of the body, its joint."""
    episode: NonNegativeInt = 0
    player: NonNegativeInt = 0
    """Of a replay."""


class _Entry(Options):
    file: str = ""
    weight: NonNegativeFloat = 1.0


class Imported(NamedTuple):
    clip: Clip
    figures: dict[str, Any]


class _Raw(NamedTuple):
    clip: Clip
    is_captured: bool = False
    found: Mapping[str, Any] = {}
    misfit: Mapping[str, np.ndarray] = {}
    """For each frame."""


def load(name: str, lengths: Lengths, options: Options | None = None) -> list[Imported]:
    """A file, a data set or a generated clip. `options` that aren't defaults count for every clip of a data set."""
    options, path = options or Options(), Path(name).expanduser()
    try:
        if path.suffix.lower() in _SETS:
            return list(_load_set(path, lengths, options.model_dump(exclude_defaults=True)))
        return [_finish(raw, lengths, options) for raw in _read(name, lengths, options)]
    except OSError as error:
        raise DohyoError(f"Can't read the motion {error.filename or path}: {error.strerror or error}.") from None


def is_motion(name: str) -> bool:
    """Whether the name alone says so. An `.npz` could be anything."""
    return name.startswith(PREFIX) or Path(name).suffix.lower() in (*_READERS, *_SETS)


def _read(name: str, lengths: Lengths, options: Options) -> list[_Raw]:
    if name.startswith(PREFIX):
        return [_Raw(GENERATED[name](lengths))]
    path = Path(name).expanduser()
    if path.suffix.lower() == ".npz":
        is_replay = archives.kind_of(path, "clip") == "replay"
        clips = [replays.read(path, options.episode, options.player)] if is_replay else clip_files.read(path)
        return [_Raw(clip) for clip in clips]
    if path.suffix.lower() not in _READERS:
        formats = ", ".join([*_READERS, *_SETS, ".npz"])
        raise DohyoError(
            f"A motion is a file that ends in {formats}, or one of {', '.join(GENERATED)}. {name!r} isn't."
        )
    capture = _READERS[path.suffix.lower()](path, options)
    clip, misfit = retarget(path.name, capture, lengths)
    return [_Raw(clip, True, capture.found, misfit)]


def _read_bvh(path: Path, options: Options) -> Capture:
    content = bvh.read(path)
    try:
        return performer.capture(content, options.joints, options.up)
    except DohyoError as error:
        raise DohyoError(f"In {path}: {error}") from None


_READERS: dict[str, Callable[[Path, Options], Capture]] = {
    ".bvh": _read_bvh,
    ".txt": lambda path, _: keyframes.read_deepmimic(path),
    ".json": lambda path, _: keyframes.read_deepmimic(path),
    ".pkl": lambda path, _: keyframes.read_mimickit(path),
}


def _finish(raw: _Raw, lengths: Lengths, options: Options) -> Imported:
    """A clip that is ours already, and that no option changes, stays exactly as it is."""
    is_foreign = raw.is_captured or raw.clip.lengths != lengths
    clip = edits.raise_toes(edits.find_floor(edits.resize(raw.clip, lengths))) if is_foreign else raw.clip
    rows = edits.span(clip, options.start, options.end)
    clip = edits.trim(clip, rows)
    if needs_seam := options.loop and not clip.loop:
        clip = edits.trim(clip, edits.best_cycle(clip))
    if needs_seam or (is_foreign and clip.loop):
        clip = edits.close_loop(clip)
    clip = dataclasses.replace(clip, loop=clip.loop and options.loop is not False)
    clip = edits.mirror(clip) if options.mirror else clip
    figures = {"name": clip.name, "loop": clip.loop, **raw.found, **quality.measure(clip)}
    figures |= {name: float(values[rows].mean()) for name, values in raw.misfit.items()}
    if is_foreign or options != Options():
        clip = edits.centre(edits.lift(clip))
    return Imported(clip, figures)


def _load_set(path: Path, lengths: Lengths, shared: dict[str, Any]) -> Iterator[Imported]:
    entries, frames = _entries(path, shared), 0
    for entry in entries:
        options = Options(**entry.model_dump(include=set(Options.model_fields)))
        for raw in _read(_locate(entry.file, path), lengths, options):
            clip, figures = _finish(raw, lengths, options)
            if (frames := frames + len(clip.qpos)) > clip_files.MAX_FRAMES:
                raise DohyoError(f"{path} has more than {clip_files.MAX_FRAMES:,} frames, the limit for a data set.")
            yield Imported(dataclasses.replace(clip, weight=clip.weight * entry.weight), figures)


def _entries(path: Path, shared: dict[str, Any]) -> list[_Entry]:
    if path.stat().st_size > MAX_SET_BYTES:
        raise DohyoError(f"{path} is larger than {MAX_SET_BYTES >> 20} MiB, the limit for a data set's list.")
    try:
        content = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise DohyoError(f"{path} is not YAML: {' '.join(str(error).split())[:300]}") from None
    listed = content.get("motions") if isinstance(content, dict) else None
    if not isinstance(listed, list) or not all(isinstance(each, dict) and each.get("file") for each in listed):
        raise DohyoError(f"{path} needs a list `motions`, each with a `file` and perhaps a `weight`.")
    try:
        entries = [_Entry.parse(each | shared, f"motions.{index}") for index, each in enumerate(listed)]
    except DohyoError as error:
        raise DohyoError(f"In {path}: {error}") from None
    if not any(entry.weight for entry in entries):
        raise DohyoError(f"{path} needs a motion with a weight above 0.")
    return entries


def _locate(name: str, listing: Path) -> str:
    """Beside the list, or from a folder above it, as MimicKit's lists have it, or from the working folder."""
    if Path(name).suffix.lower() in _SETS:
        raise DohyoError(f"{listing} names {name}, and a data set can't hold another.")
    if name.startswith(PREFIX):
        return name
    file = Path(name.replace("\\", "/")).expanduser()
    places = [folder / file for folder in (*listing.absolute().parents, Path.cwd())]
    return str(next((place for place in places if place.exists()), places[0]))
