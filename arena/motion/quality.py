"""Measures of how well a clip suits its body's joints and the floor."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from arena.bodies.robot_skeleton import RobotSkeleton
from arena.motion.clip import Clip
from arena.utils import frames

_TOUCHING = 0.015  # metres
_AT_LIMIT = 1e-3  # radians
_ODD_ERROR = 0.2  # metres of retargeting error, above which there is a warning
_ODD_ROBOT_ERROR = 0.3  # It is larger, since a robot's build is further from a person's.
_ODD_SEAM = 0.15  # metres between a loop's first and last poses, above which there is a warning
_JUMP_SPEED = 40.0  # rad/s, above which a joint jumps. People reach about 30 rad/s.
_JUMP_ANGLE = 2.0  # radians in one frame, above which a joint jumps at any frame rate
_log = logging.getLogger("dohyo")


def measure(clip: Clip) -> dict[str, float]:
    """Returns the clip's measures of quality, in metres, radians and seconds."""
    skeleton = clip.skeleton
    low, high = np.array([(joint.low, joint.high) for joint in skeleton.joints]).T
    pose = skeleton.pose(clip.qpos)
    angles = clip.qpos[:, 7:]
    feet = [skeleton.names.index(foot) for foot in skeleton.feet]
    clearance = skeleton.clearance(pose)
    turns = pose.orientations[:, feet]
    # A foot may roll on its heel or its toe, so it slides only if both move.
    sole = _heels_and_toes(clip, feet)
    ends = np.array([pose.positions[:, feet] + frames.rotate(turns, np.tile(end, (len(turns), 1, 1))) for end in sole])
    speeds = frames.length(np.diff(ends[..., :2], axis=1)).min(axis=0) * clip.fps
    is_down = clearance[:, feet] < _TOUCHING
    # If both feet are near the floor, one may be swinging past the other, so only the slower one counts.
    slowest = np.where(is_down[1:] & is_down[:-1], speeds, np.inf).min(axis=1)
    sliding = slowest[np.isfinite(slowest)]
    at_limit = (angles < low + _AT_LIMIT) | (angles > high - _AT_LIMIT)
    return {
        "seconds": clip.seconds,
        "fps": clip.fps,
        "speed": float(frames.length(np.diff(clip.qpos[:, :2], axis=0)).mean() * clip.fps),
        "penetration": float(max(0, -clearance.min())),
        "foot_slide": float(sliding.mean()) if len(sliding) else 0.0,
        "joint_speed": float(np.abs(np.diff(angles, axis=0)).max() * clip.fps),
        "clipped": float(np.mean(at_limit & (np.abs(angles) > _AT_LIMIT))),  # A straight knee is always at a limit.
    }


def _heels_and_toes(clip: Clip, feet: list[int]) -> np.ndarray:
    """Returns the heel of each foot and then its toe, in the foot's frame."""
    skeleton = clip.skeleton
    if not isinstance(skeleton, RobotSkeleton):
        return np.array([[(share * clip.lengths.foot, 0, -0.04)] * len(feet) for share in (-0.28, 0.72)])
    return np.stack([skeleton.heel_and_toe(foot) for foot in feet], axis=1)


def misfit(here: np.ndarray, there: np.ndarray) -> dict[str, np.ndarray]:
    """Compares the joints of a body's limbs with a performer's. Both have the shape (limbs, 3, frames, 3)."""
    cosines = np.sum(frames.direction(np.diff(here, axis=1)) * frames.direction(np.diff(there, axis=1)), axis=-1)
    degrees = np.degrees(np.arccos(np.clip(cosines, -1, 1)))
    return {"error": frames.length(here - there).mean(axis=(0, 1)), "limb_degrees": degrees.mean(axis=(0, 1))}


def seam(clip: Clip) -> float:
    """Returns the mean distance in metres between the parts in the first and last frames, relative to the root."""
    first, last = clip.skeleton.pose(clip.qpos[[0, -1]]).from_root
    return float(frames.length(last - first).mean())


def warn_of_jumps(clip: Clip) -> None:
    steps = np.abs(np.diff(clip.qpos[:, 7:], axis=0))
    jumps = (steps > min(_JUMP_SPEED / clip.fps, _JUMP_ANGLE)).any(axis=1)
    if jumps.any():
        frame, hinge = np.unravel_index(steps.argmax(), steps.shape)
        _log.warning(
            "%r jumps in %d of its frames, which a physical body can't follow. The largest jump is %.1f rad in %s, %.2f"
            " s into the clip. Cut it out with --start or --end.",
            *(clip.name, jumps.sum(), steps.max(), clip.joint_names[hinge], frame / clip.fps),
        )


def warn(figures: Mapping[str, Any], is_robot: bool) -> None:
    if figures.get("error", 0) > (_ODD_ROBOT_ERROR if is_robot else _ODD_ERROR):
        cure = "If these are the wrong joints, name the right ones with --joints"
        _log.warning("%r fits the body badly. %s: %s", figures["name"], cure, figures.get("joints"))
    if figures.get("seam", 0) > _ODD_SEAM:
        _log.warning("%r ends in another pose or heading than it starts in, so its loop will jerk.", figures["name"])
