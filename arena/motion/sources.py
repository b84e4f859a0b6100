"""Loads a motion by its name, from any supported format, as clips that fit a body.

To add a format, write a reader that returns a `Capture`, and list it under its file suffix in `_READERS`.
"""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from arena.bodies.body import Lengths
from arena.motion import bvh, edits, keyframes, performer, quality, replays, yaml_files
from arena.motion import clip as clip_files
from arena.motion.capture import Capture
from arena.motion.clip import Clip
from arena.motion.generated import ALL, GENERATED, PREFIX
from arena.motion.retarget import retarget
from arena.utils import archives
from arena.utils.errors import DohyoError
from arena.utils.settings import Settings

_SETS = (".yaml", ".yml")
_ONLY_FOR = {"up": ".bvh", "joints": ".bvh", "episode": "replay", "player": "replay"}
_log = logging.getLogger("dohyo")


def _split_pairs(value: Any) -> Any:
    """Lets a mapping be written as `a=b,c=d`."""
    if isinstance(value, str):
        return {key.strip(): name.strip() for key, _, name in (pair.partition("=") for pair in value.split(","))}
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class Options(Settings):
    """The options for importing a motion file."""

    start: Annotated[NonNegativeFloat, pydantic.Field(le=1e9)] = 0.0
    """The time in the file at which the clip starts, in seconds."""
    end: Annotated[PositiveFloat, pydantic.Field(le=1e9)] | None = None
    """The time in the file at which the clip ends, in seconds. The default is the file's end."""
    loop: bool | None = None
    """Whether the clip loops. The default is what the file says."""
    mirror: bool = False
    """Whether to swap left and right."""
    up: Annotated[Literal["x", "y", "z", "-x", "-y", "-z"] | None, pydantic.BeforeValidator(_lower)] = None
    """The axis that points up in a BVH file. By default it is detected."""
    joints: Annotated[dict[str, str], pydantic.BeforeValidator(_split_pairs)] = {}
    """For a BVH file, the name of the joint that stands for each part of the body. The others are detected."""
    episode: NonNegativeInt = 0
    """The index of the episode to take from a replay."""
    player: NonNegativeInt = 0
    """The index of the player to take from a replay."""


class _Entry(Options):
    file: str = ""
    """The motion file of one entry of a data set."""
    weight: NonNegativeFloat = 1.0
    """How often the entry is drawn, relative to the other entries of the data set."""


class Imported(NamedTuple):
    clip: Clip
    figures: dict[str, Any]


class _Raw(NamedTuple):
    clip: Clip
    is_finished: bool = False
    found: Mapping[str, Any] = {}
    misfit: Mapping[str, np.ndarray] = {}
    """The retargeting errors in each frame, if the clip was retargeted."""


def load(name: str, lengths: Lengths, given: Mapping[str, Any] | None = None) -> list[Imported]:
    """Loads a file, a data set or a generated clip. `given` sets `Options`, which apply to every clip of a data set."""
    options = Options.parse(given or {})
    path = _path(name)
    try:
        if path.suffix.lower() in _SETS:
            return list(_load_set(path, lengths, dict(given or {})))
        return [_finish(raw, lengths, options) for raw in _read(name, lengths, options)]
    except OSError as error:
        raise DohyoError(f"Can't read the motion {error.filename or path}: {error.strerror or error}.") from None


def files_of(name: str) -> list[str]:
    """Returns the name itself and, for a data set, the files that it lists."""
    path = _path(name)
    if path.suffix.lower() not in _SETS or not path.is_file():
        return [name]
    return [name, *(_locate(entry.file, path) for entry in _entries(path, {}))]


def is_motion(name: str) -> bool:
    """Whether the name alone shows that it is a motion. An `.npz` file could hold anything, so it doesn't count."""
    return name.startswith(PREFIX) or Path(name).suffix.lower() in (*_READERS, *_SETS)


def _read(name: str, lengths: Lengths, options: Options) -> list[_Raw]:
    path = _path(name)
    kind = PREFIX if name.startswith(PREFIX) else path.suffix.lower()
    if kind == ".npz" and archives.kind_of(path, "clip") == "replay":
        kind = "replay"
    for option, only_for in _ONLY_FOR.items():
        if getattr(options, option) and kind != only_for:
            raise DohyoError(f"The option {option!r} is for a {only_for} file, and {name} is not one.")
    if kind == "replay":
        return [_Raw(replays.read(path, options.episode, options.player))]
    if kind in (PREFIX, ".npz"):
        names = list(GENERATED) if name == ALL else [name]
        clips = [GENERATED[each](lengths) for each in names] if kind == PREFIX else clip_files.read(path)
        return [_Raw(clip, is_finished=True) for clip in clips]
    if kind not in _READERS:
        formats = ", ".join([*_READERS, *_SETS, ".npz"])
        raise DohyoError(
            f"A motion is a file that ends in {formats}, or one of {', '.join(GENERATED)}. {name!r} isn't."
        )
    capture = _READERS[kind](path, options)
    clip, misfit = retarget(path.name, capture, lengths)
    return [_Raw(clip, found=capture.found, misfit=misfit)]


def _path(name: str) -> Path:
    if "\0" in name:
        raise DohyoError(f"{name!r} is not a valid file name.")
    return Path(os.path.expanduser(name))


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
    """Applies the options, and fits the clip to the floor.

    A clip that was imported before is returned unchanged, unless an option or other lengths change it.
    """
    needs_floor = bool(raw.misfit) or raw.clip.lengths != lengths
    clip = edits.raise_toes(edits.find_floor(edits.resize(raw.clip, lengths))) if needs_floor else raw.clip
    kept = np.arange(len(clip.qpos))[edits.span(clip, options.start, options.end)]
    if options.loop and not edits.trim(clip, kept).loop:
        kept = kept[edits.best_cycle(edits.trim(clip, kept))]
    clip = edits.trim(clip, kept)
    loops = clip.loop if options.loop is None else options.loop
    figures = {"name": clip.name, "loop": loops, **raw.found} | ({"seam": quality.seam(clip)} if loops else {})
    figures |= {name: float(values[kept].mean()) for name, values in raw.misfit.items()}
    clip = edits.close_loop(clip) if loops and (needs_floor or not clip.loop) else dataclasses.replace(clip, loop=loops)
    clip = edits.mirror(clip) if options.mirror else clip
    figures |= quality.measure(clip)
    quality.warn(figures)
    quality.warn_of_jumps(clip)
    is_untouched = raw.is_finished and not needs_floor and options == Options()
    return Imported(clip if is_untouched else edits.centre(edits.lift(clip)), figures)


def _load_set(path: Path, lengths: Lengths, shared: dict[str, Any]) -> Iterator[Imported]:
    entries = _entries(path, shared)
    frames = 0
    for entry in entries:
        options = Options(**entry.model_dump(include=set(Options.model_fields)))
        for raw in _read(_locate(entry.file, path), lengths, options):
            clip, figures = _finish(raw, lengths, options)
            if (frames := frames + len(clip.qpos)) > clip_files.MAX_FRAMES:
                raise DohyoError(f"{path} has more than {clip_files.MAX_FRAMES:,} frames, the limit for a data set.")
            yield Imported(dataclasses.replace(clip, weight=clip.weight * entry.weight), figures)


def _entries(path: Path, shared: dict[str, Any]) -> list[_Entry]:
    content = yaml_files.read(path)
    listed = content.get("motions") if isinstance(content, dict) else None
    if not isinstance(listed, list) or not all(isinstance(each, dict) and each.get("file") for each in listed):
        raise DohyoError(f"{path} needs a list `motions`, each with a `file` and perhaps a `weight`.")
    # A mapping outside the list gets no warning, since it may only define a YAML anchor.
    if ignored := [str(key) for key, value in content.items() if key != "motions" and not isinstance(value, dict)]:
        _log.warning("%s sets %s outside of `motions`, where it has no effect.", path, ", ".join(ignored)[:200])
    try:
        entries = [_Entry.parse(each | shared, f"motions.{index}") for index, each in enumerate(listed)]
    except DohyoError as error:
        raise DohyoError(f"In {path}: {error}") from None
    if not any(entry.weight for entry in entries):
        raise DohyoError(f"{path} needs a motion with a weight above 0.")
    return entries


def _locate(name: str, listing: Path) -> str:
    """Finds a file that a data set lists.

    It looks beside the list, then in each folder above it, as MimicKit's lists need, and then in the working folder.
    """
    if Path(name).suffix.lower() in _SETS:
        raise DohyoError(f"{listing} names {name}, and a data set can't hold another.")
    if name.startswith(PREFIX):
        return name
    file = _path(name.replace("\\", "/"))
    places = [folder / file for folder in (*listing.absolute().parents, Path.cwd())]
    return str(next((place for place in places if place.exists()), places[0]))
