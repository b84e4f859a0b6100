"""How well a clip suits the body and the floor."""

import numpy as np

from arena import frames
from arena.body import FEET
from arena.motion.clip import AXES, Clip

_TOUCHING = 0.015  # metres
_AT_LIMIT = 1e-3  # radians


def measure(clip: Clip) -> dict[str, float]:
    """In metres and seconds."""
    skeleton, (low, high) = clip.skeleton, np.array([(axis.low, axis.high) for axis in AXES]).T
    pose, angles, feet = skeleton.pose(clip.qpos), clip.qpos[:, 7:], [skeleton.names.index(foot) for foot in FEET]
    clearance, turns = skeleton.clearance(pose), pose.orientations[:, feet]
    # A foot may roll on its heel or its toe, so it slides only if both move.
    sole = [np.array([share * clip.lengths.foot, 0, -0.04]) for share in (-0.28, 0.72)]
    ends = np.array([pose.positions[:, feet] + frames.rotate(turns, np.tile(end, (len(turns), 2, 1))) for end in sole])
    speeds, is_down = (
        frames.length(np.diff(ends[..., :2], axis=1)).min(axis=0) * clip.fps,
        clearance[:, feet] < _TOUCHING,
    )
    # Of two that are down, one may be skimming past the other.
    slowest = np.where(is_down[1:] & is_down[:-1], speeds, np.inf).min(axis=1)
    sliding = slowest[np.isfinite(slowest)]
    return {
        "seconds": clip.seconds,
        "fps": clip.fps,
        "speed": float(frames.length(np.diff(clip.qpos[:, :2], axis=0)).mean() * clip.fps),
        "penetration": float(max(0, -clearance.min())),
        "foot_slide": float(sliding.mean()) if len(sliding) else 0.0,
        "clipped": float(np.mean((angles < low + _AT_LIMIT) | (angles > high - _AT_LIMIT))),
    }
