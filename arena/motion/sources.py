"""Loads a motion by its name, from any supported format, as clips that fit a body."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena.bodies.body import Lengths
from arena.bodies.robots import RobotSettings
from arena.motion import clip as clip_files
from arena.motion import data_sets, edits, formats, keyframes, orders, quality, robot_retarget
from arena.motion.capture import Capture
from arena.motion.clip import Clip
from arena.motion.generated import GENERATED, PREFIX, generate
from arena.motion.options import Options
from arena.motion.retarget import retarget
from arena.motion.robot_files import Recording
from arena.utils.errors import DohyoError


class Imported(NamedTuple):
    clip: Clip
    figures: dict[str, Any]


class _Raw(NamedTuple):
    clip: Clip
    is_finished: bool = False
    found: Mapping[str, Any] = {}
    misfit: Mapping[str, np.ndarray] = {}
    """The retargeting errors in each frame, if the clip was retargeted."""


def load(
    name: str, lengths: Lengths, given: Mapping[str, Any] | None = None, robot: RobotSettings | None = None
) -> list[Imported]:
    """Loads a file, a folder, a data set or a generated clip. `given` sets `Options`, which apply to every clip.

    The clips are for `robot`, or for the built-in body with those `lengths` if it names no file. If it is None, an
    imported clip or a replay keeps its own robot.
    """
    options = Options.parse(given or {})
    path = data_sets.path_of(name)
    try:
        if data_sets.is_one(name):
            return list(_load_set(path, lengths, robot, given or {}))
        return [_finish(raw, lengths, options) for raw in _read(name, lengths, robot, options)]
    except OSError as error:
        raise DohyoError(f"Can't read the motion {error.filename or path}: {error.strerror or error}.") from None


def files_of(name: str) -> list[str]:
    """Returns the name itself and, for a data set, the files that it lists."""
    path = data_sets.path_of(name)
    if not data_sets.is_one(name) or not path.exists():
        return [name]
    return [name, *(entry.file for entry in data_sets.entries(path, {}))]


def is_motion(name: str) -> bool:
    """Whether the name alone shows that it is a motion. An `.npz` file could hold anything, so it doesn't count."""
    suffixes = {*formats.READERS, *data_sets.SUFFIXES} - {".npz"}
    return name.startswith(PREFIX) or Path(name).suffix.lower() in suffixes


def _read(name: str, lengths: Lengths, wanted: RobotSettings | None, options: Options) -> list[_Raw]:
    robot = wanted if wanted and wanted.is_robot else None
    if name.startswith(PREFIX):
        formats.check_options(name, options)
        clips = generate(name, lengths)
        if robot:
            return [_retargeted(clip.name, keyframes.of_clip(clip), lengths, robot) for clip in clips]
        return [_Raw(clip, is_finished=True) for clip in clips]
    path = data_sets.path_of(name)
    if path.suffix.lower() not in formats.READERS:
        suffixes = ", ".join([*formats.READERS, *data_sets.SUFFIXES])
        raise DohyoError(
            f"A motion is a file that ends in {suffixes}, a folder, or one of {', '.join(GENERATED)}. {name!r} isn't."
        )
    content = formats.READERS[path.suffix.lower()](path, options)
    if isinstance(content, Capture):
        return [_retargeted(path.name, content, lengths, robot)]
    if isinstance(content, Recording):
        if not robot:
            raise DohyoError(
                f"{path} is a robot's motion, so it needs that robot's model, as in"
                " `dohyo motion FILE --config.task.robot.mjcf=ROBOT.xml`."
            )
        clip, found = orders.to_clip(path, content, robot, options.quaternion, options.joint_order)
        return [_Raw(clip, found=found)]
    clips = content if isinstance(content, list) else [content]
    return [_Raw(clip_files.for_body(clip, robot) if wanted else clip, isinstance(content, list)) for clip in clips]


def _retargeted(name: str, capture: Capture, lengths: Lengths, robot: RobotSettings | None) -> _Raw:
    clip, misfit = robot_retarget.retarget(name, capture, robot) if robot else retarget(name, capture, lengths)
    return _Raw(clip, found=capture.found, misfit=misfit)


def _finish(raw: _Raw, lengths: Lengths, options: Options) -> Imported:
    """Applies the options, and fits the clip to the floor.

    A clip that was imported before is returned unchanged, unless an option or other lengths change it.
    """
    needs_floor = not raw.clip.robot and (bool(raw.misfit) or raw.clip.lengths != lengths)
    clip = edits.raise_toes(edits.find_floor(edits.resize(raw.clip, lengths))) if needs_floor else raw.clip
    kept = np.arange(len(clip.qpos))[edits.span(clip, options.start, options.end)]
    if options.loop and not edits.trim(clip, kept).loop:
        kept = kept[edits.best_cycle(edits.trim(clip, kept))]
    clip = edits.trim(clip, kept)
    loops = clip.loop if options.loop is None else options.loop
    figures = {"name": clip.name, "loop": loops, **raw.found} | ({"seam": quality.seam(clip)} if loops else {})
    figures |= {name: float(values[kept].mean()) for name, values in raw.misfit.items()}
    is_open = needs_floor or bool(raw.misfit) or not clip.loop
    clip = edits.close_loop(clip) if loops and is_open else dataclasses.replace(clip, loop=loops)
    clip = edits.mirror(clip) if options.mirror else clip
    figures |= quality.measure(clip)
    quality.warn(figures, is_robot=clip.robot is not None)
    quality.warn_of_jumps(clip)
    if raw.is_finished and not needs_floor and options == Options():
        return Imported(clip, figures)
    if raw.misfit or not clip.robot:  # A motion that was made for the robot keeps its heights.
        clip = edits.lift(clip)
    return Imported(edits.centre(clip), figures)


def _load_set(
    path: Path, lengths: Lengths, robot: RobotSettings | None, shared: Mapping[str, Any]
) -> Iterator[Imported]:
    frames = 0
    for entry in data_sets.entries(path, shared):
        for raw in _read(entry.file, lengths, robot, entry.options):
            clip, figures = _finish(raw, lengths, entry.options)
            robot = robot or clip.robot or RobotSettings()  # All clips of a set are for one body.
            if (frames := frames + len(clip.qpos)) > clip_files.MAX_FRAMES:
                raise DohyoError(f"{path} has more than {clip_files.MAX_FRAMES:,} frames, the limit for a data set.")
            clip = dataclasses.replace(clip, name=entry.name or clip.name, weight=clip.weight * entry.weight)
            yield Imported(clip, figures | {"name": clip.name})
