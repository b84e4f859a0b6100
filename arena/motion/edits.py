"""Changes to a clip. Each returns a new one."""

import dataclasses

import numpy as np
import scipy.ndimage
import scipy.spatial
from scipy.spatial.transform import Rotation

from arena.bodies.body import FEET, Lengths
from arena.motion.clip import AXES, JOINTS, Clip
from arena.utils import frames
from arena.utils.errors import DohyoError

_RESTING, _NEAR_LOWEST, _FLOOR_SECONDS = 0.5, 0.06, 0.8  # m/s, metres, and longer than any jump hangs
_LIFT_SECONDS = 0.05
_SEAM_SECONDS, _EASING_SECONDS = 2.0, 0.3


def span(clip: Clip, start: float, end: float | None) -> slice:
    """The frames between two times."""
    first = round(start * clip.fps)
    last = len(clip.qpos) - 1 if end is None else min(round(end * clip.fps), len(clip.qpos) - 1)
    if last <= first:
        until = "its end" if end is None else f"{end:g} s"
        raise DohyoError(f"{clip.name} lasts {clip.seconds:.2f} s, so nothing is left from {start:g} s to {until}.")
    return slice(first, last + 1)


def trim(clip: Clip, rows: np.ndarray) -> Clip:
    qpos = clip.qpos[rows]
    return dataclasses.replace(clip, qpos=qpos, loop=clip.loop and len(qpos) == len(clip.qpos))


def best_cycle(clip: Clip) -> slice:
    """From a frame near the start to the one near the end that is most like it."""
    reach = max(1, min(len(clip.qpos) // 3, round(_SEAM_SECONDS * clip.fps)))
    rows = np.r_[:reach, len(clip.qpos) - reach : len(clip.qpos)]
    pose, later, earlier = (
        clip.skeleton.pose(clip.qpos[np.clip(rows + shift, 0, len(clip.qpos) - 1)]).from_root for shift in (0, 1, -1)
    )
    ends = np.hstack([pose, 0.1 * clip.fps * (later - earlier) / 2]).reshape(2, reach, -1)
    first, last = np.unravel_index(scipy.spatial.distance.cdist(*ends).argmin(), (reach, reach))
    return slice(rows[first], rows[reach + last] + 1)


def close_loop(clip: Clip) -> Clip:
    """Eases the last frames into the first. Only the way across the floor stays."""
    left = np.arange(len(clip.qpos))[::-1, None] / clip.fps / min(_EASING_SECONDS, clip.seconds)
    qpos, share = clip.qpos.copy(), (1 + np.cos(np.pi * np.minimum(left, 1))) / 2
    qpos[:, 2:] += share * (qpos[0, 2:] - qpos[-1, 2:])
    turns = Rotation.from_quat(clip.qpos[:, 3:7], scalar_first=True)
    mended = Rotation.from_rotvec(share * (turns[0] * turns[-1].inv()).as_rotvec()) * turns
    qpos[:, 3:7] = mended.as_quat(scalar_first=True)
    qpos[:, 7:] = np.clip(qpos[:, 7:], [axis.low for axis in AXES], [axis.high for axis in AXES])
    return dataclasses.replace(clip.moving(qpos), loop=True)


def mirror(clip: Clip) -> Clip:
    twins = [JOINTS.index(n.replace("left", "right") if "left" in n else n.replace("right", "left")) for n in JOINTS]
    signs = [1, -1, 1, 1, -1, 1, -1, *(axis.mirror_sign for axis in AXES)]
    return clip.moving(clip.qpos[:, np.r_[:7, 7 + np.array(twins)]] * signs)


def centre(clip: Clip) -> Clip:
    """Starting at the origin, facing +X."""
    qpos, facing = clip.qpos.copy(), frames.heading(np.tile(clip.qpos[0, 3:7], (len(clip.qpos), 1)))
    yaw = np.arctan2(facing[:, 1], facing[:, 0])
    qpos[:, :2] = frames.to_heading(facing, qpos[:, :2] - qpos[0, :2])
    qpos[:, 3:7] = frames.compose(frames.from_yaw(-yaw), qpos[:, 3:7])
    return clip.moving(qpos)


def resize(clip: Clip, lengths: Lengths) -> Clip:
    """For another body, whose root travels as much farther as its legs are longer."""
    qpos = clip.qpos.copy()
    qpos[:, :3] *= lengths.leg / clip.lengths.leg
    return dataclasses.replace(clip, qpos=qpos, lengths=lengths)


def lowest(clip: Clip) -> np.ndarray:
    """The height of the body's lowest point in each frame."""
    return clip.skeleton.clearance(clip.skeleton.pose(clip.qpos)).min(axis=1)


def find_floor(clip: Clip) -> Clip:
    """With whatever rests on something at the floor's height. That drifts by centimetres across a studio."""
    pose = clip.skeleton.pose(clip.qpos)
    clearance, speeds = clip.skeleton.clearance(pose), frames.length(np.gradient(pose.positions, axis=0)) * clip.fps
    support = np.where(speeds < _RESTING, clearance, np.inf).min(axis=1)
    if not len(known := np.flatnonzero(support < clearance.min(axis=1) + _NEAR_LOWEST)):
        return _raised(clip, -np.percentile(clearance.min(axis=1), 10))
    if clip.loop:
        return _raised(clip, -np.median(support[known]))
    width = 1 + 2 * round(_FLOOR_SECONDS * clip.fps / 2)
    floor = np.interp(np.arange(len(support)), known, scipy.ndimage.median_filter(support[known], width))
    return _raised(clip, -scipy.ndimage.uniform_filter1d(floor, width))


def raise_toes(clip: Clip) -> Clip:
    """A performer's toes bend as a foot pushes off. The body's can't, so its ankles do."""
    qpos, skeleton, rows = clip.qpos.copy(), clip.skeleton, np.arange(len(clip.qpos))
    feet = [skeleton.names.index(foot) for foot in FEET]
    ankles = skeleton.columns[feet, 0]
    for _ in range(16):
        pose = skeleton.pose(qpos[rows])
        is_toe_down = frames.up_in_body(pose.orientations[:, feet])[..., 0] < -0.2
        depth = np.maximum(-skeleton.clearance(pose)[:, feet], 0) * is_toe_down
        place = np.ix_(rows, 7 + ankles)
        qpos[place] = np.maximum(qpos[place] - np.minimum(depth / clip.lengths.foot, 0.1), AXES[ankles[0]].low)
        rows = rows[depth.max(axis=1, initial=0) > 1e-3]
    return dataclasses.replace(clip, qpos=qpos)


def lift(clip: Clip) -> Clip:
    """Smoothly out of the floor, wherever it is in it."""
    depth, width = np.maximum(-lowest(clip), 0), 1 + 2 * round(_LIFT_SECONDS * clip.fps)
    if clip.loop:  # whose last frame is its first
        depth = np.r_[max(depth[0], depth[-1]), depth[1:-1]]
    mode = "wrap" if clip.loop else "nearest"
    rise = scipy.ndimage.uniform_filter1d(scipy.ndimage.maximum_filter1d(depth, width, mode=mode), width, mode=mode)
    return _raised(clip, np.resize(rise, len(clip.qpos)))


def _raised(clip: Clip, metres: np.ndarray) -> Clip:
    qpos = clip.qpos.copy()
    qpos[:, 2] += metres
    return dataclasses.replace(clip, qpos=qpos)
