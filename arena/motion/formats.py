"""Tells the formats of motion files apart, and reads each with its own reader.

To add a format, write a reader that returns a `Capture`, and list it under its file suffix in `READERS`.
"""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from arena.motion import acclaim, amass, bvh, keyframes, numbers, performer, pickles, replays, robot_files
from arena.motion import clip as clip_files
from arena.motion.capture import Capture
from arena.motion.clip import Clip
from arena.motion.options import Options
from arena.motion.robot_files import Recording
from arena.utils import archives
from arena.utils.errors import DohyoError

Content = Capture | Recording | Clip | list[Clip]
"""A performer's motion, a robot's motion from another tool, a player's motion in a replay, or imported clips."""
_ROBOT_OPTIONS = ("quaternion", "joint_order")
_ONLY_FOR = {
    "up": "a .bvh file, an .amc file or an AMASS file",
    "joints": "a .bvh or an .amc file",
    "skeleton": "an .amc file",
    "fps": "a .csv or an .amc file",
    "episode": "a replay file",
    "player": "a replay file",
} | dict.fromkeys(_ROBOT_OPTIONS, "a robot's .csv, .pkl or .npz file")
_log = logging.getLogger("dohyo")


def check_options(name: str | Path, options: Options, *used: str) -> None:
    """Refuses an option that belongs to other formats. `used` lists those that this format has."""
    for option, only_for in _ONLY_FOR.items():
        if getattr(options, option) and option not in used:
            raise DohyoError(f"The option {option!r} is for {only_for}, and {name} is not one.")


def _read_bvh(path: Path, options: Options) -> Content:
    check_options(path, options, "up", "joints")
    return _performed(path, bvh.read(path), options.joints, options.up)


def _read_amc(path: Path, options: Options) -> Content:
    check_options(path, options, "up", "joints", "skeleton", "fps")
    skeleton = Path(os.path.expanduser(options.skeleton)) if options.skeleton else acclaim.skeleton_beside(path)
    content = acclaim.read(path, skeleton, options.fps)
    _log.info("%s is read at %g frames a second, with the skeleton %s.", path.name, content.fps, skeleton.name)
    capture = _performed(path, content, acclaim.wrists(content) | options.joints, options.up)
    return capture._replace(found=capture.found | {"skeleton": str(skeleton)})


def _performed(path: Path, content: bvh.Bvh, joints: Mapping[str, str], up: str | None) -> Capture:
    try:
        return performer.capture(content, joints, up)
    except DohyoError as error:
        raise DohyoError(f"In {path}: {error}") from None


def _read_json(path: Path, options: Options) -> Content:
    check_options(path, options)
    return keyframes.read_deepmimic(path)


def _read_csv(path: Path, options: Options) -> Content:
    check_options(path, options, "fps", *_ROBOT_OPTIONS)
    return robot_files.read_csv(path, options.fps)


def _read_pickle(path: Path, options: Options) -> Content:
    content = pickles.loads(numbers.read_bytes(path), path)
    if robot_files.is_gmr(content):
        check_options(path, options, *_ROBOT_OPTIONS)
        return robot_files.from_gmr(path, content)
    check_options(path, options)
    return keyframes.from_mimickit(path, content)


def _read_npz(path: Path, options: Options) -> Content:
    keys = numbers.npz_keys(path)
    if "joint_pos" in keys:
        check_options(path, options, *_ROBOT_OPTIONS)
        return robot_files.read_npz(path)
    if amass.is_one(keys):
        check_options(path, options, "up")
        up = options.up or "z"
        return _performed(path, amass.read(path, performer.UP_AXES[up]), {}, up)
    if "header" not in keys:
        raise DohyoError(
            f"{path} is not a Dohyo clip, an AMASS file with `poses` or `pose_body`, or a robot's motion with"
            f" `joint_pos`. Its entries are: {', '.join(sorted(keys))[:200]}."
        )
    if archives.kind_of(path, "clip") == "replay":
        check_options(path, options, "episode", "player")
        return replays.read(path, options.episode, options.player)
    check_options(path, options)
    return clip_files.read(path)


READERS: dict[str, Callable[[Path, Options], Content]] = {
    ".bvh": _read_bvh,
    ".amc": _read_amc,
    ".txt": _read_json,
    ".json": _read_json,
    ".pkl": _read_pickle,
    ".csv": _read_csv,
    ".npz": _read_npz,
}
