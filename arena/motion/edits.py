"""Edits of a clip. Each returns a new clip, and leaves the original unchanged."""

import dataclasses

import numpy as np
import scipy.ndimage
import scipy.spatial
from scipy.spatial.transform import Rotation

from arena.bodies.body import FEET, HumanoidSpec, Lengths
from arena.bodies.kinematics import Skeleton
from arena.motion.clip import AXES, Clip
from arena.utils import frames
from arena.utils.errors import DohyoError

_RESTING = 0.5  # m/s, below which a part may be resting on the floor
_NEAR_LOWEST = 0.06  # metres above the body's lowest point, within which a resting part marks the floor
_FLOOR_SECONDS = 0.8  # the window that smooths the floor's height, which is longer than any jump's flight
_LIFT_SECONDS = 0.05
_SEAM_SECONDS = 2.0  # the time at each end of a clip that is searched for a loop's first and last frames
_EASING_SECONDS = 0.3  # the time over which a loop's end is blended into its start


def span(clip: Clip, start: float, end: float | None) -> slice:
    """Returns the frames between two times in seconds."""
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
    """Returns the frames of the best loop: from a frame near the start to the most similar frame near the end."""
    reach = max(1, min(len(clip.qpos) // 3, round(_SEAM_SECONDS * clip.fps)))
    rows = np.r_[:reach, len(clip.qpos) - reach : len(clip.qpos)]
    pose, later, earlier = (
        clip.skeleton.pose(clip.qpos[np.clip(rows + shift, 0, len(clip.qpos) - 1)]).from_root for shift in (0, 1, -1)
    )
    ends = np.hstack([pose, 0.1 * clip.fps * (later - earlier) / 2]).reshape(2, reach, -1)
    first, last = np.unravel_index(scipy.spatial.distance.cdist(*ends).argmin(), (reach, reach))
    return slice(rows[first], rows[reach + last] + 1)


def close_loop(clip: Clip) -> Clip:
    """Blends the last frames into the pose of the first. The horizontal travel is kept."""
    left = np.arange(len(clip.qpos))[::-1, None] / clip.fps / min(_EASING_SECONDS, clip.seconds)
    qpos = clip.qpos.copy()
    share = (1 + np.cos(np.pi * np.minimum(left, 1))) / 2
    qpos[:, 2:] += share * (qpos[0, 2:] - qpos[-1, 2:])
    turns = Rotation.from_quat(clip.qpos[:, 3:7], scalar_first=True)
    mended = Rotation.from_rotvec(share * (turns[0] * turns[-1].inv()).as_rotvec()) * turns
    qpos[:, 3:7] = mended.as_quat(scalar_first=True)
    return dataclasses.replace(within_limits(clip.moving(qpos)), loop=True)


def within_limits(clip: Clip) -> Clip:
    low, high = np.transpose([(joint.low, joint.high) for joint in clip.skeleton.joints])
    return dataclasses.replace(clip, qpos=np.hstack([clip.qpos[:, :7], np.clip(clip.qpos[:, 7:], low, high)]))


def mirror(clip: Clip) -> Clip:
    joints = clip.skeleton.joints
    if lone := [joint.name for joint in joints if not joint.twin]:
        raise DohyoError(f"{clip.name} can't be mirrored, since the robot's joint {lone[0]!r} has no mirror image.")
    qpos = clip.qpos[:, clip.columns([joint.twin for joint in joints])]
    qpos *= [1, -1, 1, 1, -1, 1, -1, *(joint.mirror_sign for joint in joints)]
    if clip.robot:  # A robot's stance is symmetric, but its zero angles need not be.
        stance = {joint.name: joint.stance for joint in joints}
        qpos[:, 7:] += [joint.stance - joint.mirror_sign * stance[joint.twin] for joint in joints]
    return clip.moving(qpos)


def centre(clip: Clip) -> Clip:
    """Moves and turns the clip so that it starts at the origin, facing +X."""
    qpos = clip.qpos.copy()
    facing = frames.heading(np.tile(clip.qpos[0, 3:7], (len(clip.qpos), 1)))
    yaw = np.arctan2(facing[:, 1], facing[:, 0])
    qpos[:, :2] = frames.to_heading(facing, qpos[:, :2] - qpos[0, :2])
    qpos[:, 3:7] = frames.compose(frames.from_yaw(-yaw), qpos[:, 3:7])
    return clip.moving(qpos)


def resize(clip: Clip, lengths: Lengths) -> Clip:
    """Fits the clip to other lengths, by scaling the root's path in proportion to the length of the legs."""
    qpos = clip.qpos.copy()
    qpos[:, :3] *= lengths.leg / clip.lengths.leg
    return dataclasses.replace(clip, qpos=qpos, lengths=lengths)


def lowest(clip: Clip) -> np.ndarray:
    """Returns the height of the body's lowest point in each frame, in metres."""
    return clip.skeleton.clearance(clip.skeleton.pose(clip.qpos)).min(axis=1)


def find_floor(clip: Clip) -> Clip:
    """Shifts the clip vertically so that resting parts are on the floor.

    The shift varies with time, since a captured floor's height drifts by centimetres across a studio.
    """
    pose = clip.skeleton.pose(clip.qpos)
    clearance = clip.skeleton.clearance(pose)
    speeds = frames.length(np.gradient(pose.positions, axis=0)) * clip.fps
    support = np.where(speeds < _RESTING, clearance, np.inf).min(axis=1)
    if not len(known := np.flatnonzero(support < clearance.min(axis=1) + _NEAR_LOWEST)):
        return _raised(clip, -np.percentile(clearance.min(axis=1), 10))
    if clip.loop:
        return _raised(clip, -np.median(support[known]))
    width = 1 + 2 * round(_FLOOR_SECONDS * clip.fps / 2)
    floor = np.interp(np.arange(len(support)), known, scipy.ndimage.median_filter(support[known], width))
    return _raised(clip, -scipy.ndimage.uniform_filter1d(floor, width))


def raise_toes(clip: Clip) -> Clip:
    """Bends the ankles to keep the toes above the floor.

    A performer's toes bend, but the humanoid has no toe joints.
    """
    qpos = clip.qpos.copy()
    skeleton = Skeleton(HumanoidSpec(lengths=clip.lengths))
    rows = np.arange(len(clip.qpos))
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
    """Raises the clip smoothly wherever the body penetrates the floor."""
    depth = np.maximum(-lowest(clip), 0)
    width = 1 + 2 * round(_LIFT_SECONDS * clip.fps)
    if clip.loop:  # A loop's last frame is the same as its first.
        depth = np.r_[max(depth[0], depth[-1]), depth[1:-1]]
    mode = "wrap" if clip.loop else "nearest"
    rise = scipy.ndimage.uniform_filter1d(scipy.ndimage.maximum_filter1d(depth, width, mode=mode), width, mode=mode)
    return _raised(clip, np.resize(rise, len(clip.qpos)))


def _raised(clip: Clip, metres: np.ndarray) -> Clip:
    qpos = clip.qpos.copy()
    qpos[:, 2] += metres
    return dataclasses.replace(clip, qpos=qpos)
