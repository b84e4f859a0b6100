"""Reads DeepMimic's JSON and MimicKit's pickle. Both hold joint rotations of a body with our default proportions."""

import collections
import functools
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from arena.bodies.body import ROOT, SIDES, HumanoidSpec
from arena.motion import numbers
from arena.motion.bvh import END_OF_FILE
from arena.motion.capture import Capture, X, Y, tidy_rate
from arena.motion.clip import MAX_FRAMES, RATES, Clip
from arena.utils.errors import DohyoError

_ARM, _LEG = ("upper_arm", "forearm"), ("thigh", "shin", "foot")
_DEEPMIMIC = (ROOT, "torso", "head", *(f"{side}_{part}" for side in SIDES for part in _LEG + _ARM))
_MIMICKIT = (ROOT, "torso", "head", *(f"{side}_{part}" for limb in (_ARM, _LEG) for side in SIDES for part in limb))
_Y_TO_Z = Rotation.from_rotvec(np.pi / 2 * X)


def read_deepmimic(path: Path) -> Capture:
    try:
        content = json.loads(
            numbers.read_bytes(path).rstrip(END_OF_FILE.encode()), object_pairs_hook=functools.partial(_unique, path)
        )
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20]
        cause = f"JSON doesn't allow {rest!r} at column {error.colno}" if rest.strip() else "the file is cut off"
        raise DohyoError(f"{path}, line {error.lineno}: {cause} ({error.msg}).") from None
    except UnicodeDecodeError:
        raise DohyoError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except DohyoError:
        raise
    except (ValueError, RecursionError):
        raise DohyoError(f"{path} is not DeepMimic's JSON.") from None
    rows = _frames(path, content, "Frames", 44)
    loop = str(_entry(content, "Loop", "none")).strip().lower()
    if loop not in ("wrap", "none"):
        raise DohyoError(f'{path}: Loop is "wrap" or "none", not {loop[:40]!r}.')
    if not all(1 / RATES[1] <= seconds <= 1 / RATES[0] for seconds in rows[:-1, 0]):
        raise DohyoError(f"{path}: each frame but the last must last from {1 / RATES[1]:g} to {1 / RATES[0]:g} s.")

    def turn(part: str, values: np.ndarray) -> Rotation:
        if values.shape[1] == 1:
            return Rotation.from_rotvec(values * -Y)
        if (empty := np.linalg.norm(values, axis=1) < 1e-3).any():
            raise DohyoError(f"{path}: in frame {empty.argmax() + 1}, the quaternion of {part} is zero.")
        return _Y_TO_Z * Rotation.from_quat(values, scalar_first=True) * _Y_TO_Z.inv()

    times = np.r_[0, np.cumsum(rows[:-1, 0])]
    even = np.linspace(0, times[-1], 1 + min(math.ceil(times[-1] / np.median(rows[:-1, 0]) - 0.01), MAX_FRAMES))
    local = {part: Slerp(times, turns)(even) for part, turns in _split(rows[:, 4:], _DEEPMIMIC, 4, turn).items()}
    root = _Y_TO_Z.apply(np.column_stack([np.interp(even, times, column) for column in rows[:, 1:4].T]))
    return _capture(tidy_rate(1 / even[1]), root, local, loop == "wrap")


def from_mimickit(path: Path, content: Any) -> Capture:
    """`content` is what the pickle at `path` holds."""
    rows = _frames(path, content, "frames", 34)
    fps = _entry(content, "fps")
    loop = _entry(content, "loop_mode", 0)
    if not isinstance(fps, int | float) or not RATES[0] <= fps <= RATES[1] or not _is_a_mode(loop):
        raise DohyoError(f"{path} needs an fps from {RATES[0]:g} to {RATES[1]:g}, and a loop_mode of 0 or 1.")

    def turn(part: str, values: np.ndarray) -> Rotation:
        side, _, kind = part.partition("_")
        if kind == "upper_arm":  # In MimicKit's zero pose, the arms point out to the sides.
            return Rotation.from_rotvec(values) * Rotation.from_rotvec(SIDES[side] * np.pi / 2 * X)
        return Rotation.from_rotvec(values * {"forearm": SIDES.get(side, 0) * Y, "shin": Y}.get(kind, 1))

    return _capture(float(fps), rows[:, :3], _split(rows[:, 3:], _MIMICKIT, 3, turn), loop == 1)


def _is_a_mode(loop_mode: Any) -> bool:
    return isinstance(loop_mode, int | float) and loop_mode in (0, 1)


def _split(
    rows: np.ndarray, parts: tuple[str, ...], width: int, turn: Callable[[str, np.ndarray], Rotation]
) -> dict[str, Rotation]:
    widths = [1 if part.endswith(("forearm", "shin")) else width for part in parts]
    return {part: turn(part, own) for part, own in zip(parts, np.hsplit(rows, np.cumsum(widths)[:-1]), strict=True)}


def of_clip(clip: Clip) -> Capture:
    """Returns a clip of the built-in body as a capture, so that it can be retargeted to a robot."""
    names = clip.skeleton.names
    positions, orientations = clip.skeleton.pose(clip.qpos)
    rotations = {name: Rotation.from_quat(orientations[:, i], scalar_first=True) for i, name in enumerate(names)}
    places = {name: positions[:, i] / clip.lengths.leg for i, name in enumerate(names)}
    return Capture(clip.fps, rotations, places, clip.loop, {})


def _capture(fps: float, root: np.ndarray, local: Mapping[str, Rotation], loop: bool) -> Capture:
    body = HumanoidSpec()
    rotations = {ROOT: local[ROOT]}
    positions = {ROOT: root / body.lengths.leg}
    for part in body.parts[1:]:
        positions[part.name] = positions[part.parent] + rotations[part.parent].apply(part.offset) / body.lengths.leg
        if part.name in local:
            rotations[part.name] = rotations[part.parent] * local[part.name]
    return Capture(fps, rotations, positions, loop, {})


def _unique(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Builds a JSON object, and refuses a repeated key that we read. Python would silently keep only its last value."""
    for key, count in collections.Counter(key.lower() for key, _ in pairs).items():
        if count > 1 and key in ("frames", "loop"):
            raise DohyoError(f"{path} has the key {key.title()!r} {count} times. Keep one.")
    return dict(pairs)


def _frames(path: Path, content: Any, key: str, width: int) -> np.ndarray:
    rows = _entry(content, key)
    if not isinstance(rows, list | tuple | np.ndarray) or not 2 <= len(rows) <= MAX_FRAMES:
        raise DohyoError(f"{path} needs a list {key!r} of 2 to {MAX_FRAMES:,} frames.")
    for number, row in enumerate(rows, start=1):
        if isinstance(row, np.ndarray) and row.shape == (width,):
            row = row.tolist()
        if not isinstance(row, list | tuple) or len(row) != width:
            raise DohyoError(f"{path}: frame {number} is not a list of {width} numbers. Is it a humanoid's motion?")
        for value in row:
            if not (isinstance(value, int | float) and abs(value) < 1e9):
                shown = repr(value)[:40] if isinstance(value, str | float | None) else f"a {type(value).__name__}"
                raise DohyoError(f"{path}: frame {number} holds something that is not a number: {shown}.")
    return np.array(rows, float)


def _entry(content: Any, key: str, default: Any = None) -> Any:
    entries = content.items() if isinstance(content, dict) else ()
    found = next((value for name, value in entries if isinstance(name, str) and name.lower() == key.lower()), default)
    return found.item() if isinstance(found, np.ndarray) and found.size == 1 else found
