"""Retargeting: finds the joint angles that best match a capture, within the humanoid's joint limits."""

import numpy as np
import scipy.linalg
from scipy.spatial.transform import Rotation

from arena.bodies.body import ROOT, HumanoidSpec, Lengths
from arena.bodies.kinematics import HINGES, Skeleton
from arena.motion import quality, rigs
from arena.motion.capture import Capture, Z
from arena.motion.clip import AXES, Clip

_LIMITS = np.array([(axis.low, axis.high) for axis in AXES])
_STEADYING = 0.015  # seconds of smoothing of the first hinge at 45 degrees from gimbal lock, and more when nearer
_FLIP_COST = 0.1  # per squared radian of a jump. A flip then costs about as much as an error of 1 rad for 1 s.
_USUAL = 1e-6  # per second, which breaks a tie in favour of the usual solution


def retarget(name: str, capture: Capture, lengths: Lengths) -> tuple[Clip, dict[str, np.ndarray]]:
    """Returns the clip, and its errors from the capture in each frame."""
    root = capture.positions[ROOT] * lengths.leg
    qpos = np.hstack([root, capture.rotations[ROOT].as_quat(scalar_first=True), np.zeros((len(root), len(AXES)))])
    clip = Clip(name, capture.fps, qpos, lengths, capture.loop)
    skeleton = Skeleton(HumanoidSpec(lengths=lengths))
    reached = {ROOT: capture.rotations[ROOT]}
    for index, part in enumerate(skeleton.names):
        if (free := skeleton.signs[index] != 0).any():
            # Starting from the parent's fitted rotation lets a child make up for a parent that stopped at a limit.
            parent = reached[skeleton.names[skeleton.parents[index]]]
            columns = skeleton.columns[index]
            signs = skeleton.signs[index]
            limits = np.sort(_LIMITS[columns] * signs[:, None])
            angles = _hinge_angles(parent.inv() * capture.rotations[part], limits, capture.fps)
            qpos[:, 7 + columns[free]] = (angles * signs)[:, free]
            reached[part] = parent * Rotation.from_euler(HINGES.upper(), angles)
    return clip.moving(qpos), _misfit(clip, capture)


def _hinge_angles(wanted: Rotation, limits: np.ndarray, fps: float) -> np.ndarray:
    """Returns the angles of three hinges.

    The first two point the part's Z axis, and the last twists about it. `limits` has a row for each hinge.
    """
    bone = wanted.apply(Z)
    y = np.arctan2(bone[:, 0], bone[:, 2])
    x = -np.arcsin(np.clip(bone[:, 1], -1, 1))
    if np.abs(limits[1]).max() > np.pi / 2:  # With this range, two solutions point the same way.
        angles, misses = zip(
            *(_finish(wanted, _within(each, limits[0]), limits) for each in (y, y + np.pi)), strict=True
        )
        y = y + np.pi * _choose_solutions(np.stack(angles, axis=1), np.stack(misses, axis=1), fps)
    return _finish(wanted, _steadied(_within(y, limits[0]), x, fps), limits)[0]


def _choose_solutions(angles: np.ndarray, misses: np.ndarray, fps: float) -> np.ndarray:
    """Chooses one of two solutions for each frame, with the Viterbi algorithm over the costs of errors and jumps.

    `angles` has the shape (frames, 2, 3), and `misses` (frames, 2). An error costs its fourth power, so a joint rests
    against a limit while a pose is a little past it, and flips only for a pose that is far out of reach.
    """
    staying = (misses**4 + np.array([0, _USUAL])) / fps
    before, after = angles[:-1, :, None], angles[1:, None]
    # Near gimbal lock the first and last hinges turn about one line. `_steadied` smooths their jumps there.
    leverage = np.cos(before[..., 1]) ** 2 / 2 + np.cos(after[..., 1]) ** 2 / 2
    y, x, z = np.unstack((after - before) ** 2, axis=-1)
    steps = _FLIP_COST * (x + leverage * (y + z)) + staying[1:, None]  # (frames - 1, from, to)
    first, second = staying[0]
    origins = []
    for (stay_first, to_second), (to_first, stay_second) in map(np.ndarray.tolist, steps):
        origins.append((second + to_first < first + stay_first, second + stay_second < first + to_second))
        first, second = min(first + stay_first, second + to_first), min(first + to_second, second + stay_second)
    chosen = [int(second < first)]
    for origin in reversed(origins):
        chosen.append(int(origin[chosen[-1]]))
    return np.array(chosen[::-1])


def _finish(wanted: Rotation, y: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns all three angles, given the first, and the remaining error in radians."""
    left = Rotation.from_euler("Y", y[:, None]).inv() * wanted
    bone = left.apply(Z)
    x = _within(np.arctan2(-bone[:, 1], bone[:, 2]), limits[1])
    w, _, _, twist = (left := Rotation.from_euler("X", x[:, None]).inv() * left).as_quat(scalar_first=True).T
    z = _within(2 * np.arctan2(twist, w), limits[2])
    return np.column_stack([y, x, z]), (Rotation.from_euler("Z", z[:, None]).inv() * left).magnitude()


def _steadied(y: np.ndarray, x: np.ndarray, fps: float) -> np.ndarray:
    """Smooths `y` near gimbal lock, as with an arm out to the side, where it swings widely without moving the limb."""
    weights = 1 / np.maximum(np.tan(x) ** 4, 1e-6)
    stiffness = (_STEADYING * fps) ** 2
    neighbours = np.r_[1, np.full(len(y) - 2, 2), 1]
    bands = [np.full(len(y), -stiffness), weights + 1e-6 + stiffness * neighbours]
    return scipy.linalg.solveh_banded(bands, weights * y)


def _within(angles: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Returns the nearest angles within the limits, allowing for wrapping by a whole turn."""
    middle = limits.mean()
    return np.clip((angles - middle + np.pi) % (2 * np.pi) - np.pi + middle, *limits)


def _misfit(clip: Clip, capture: Capture) -> dict[str, np.ndarray]:
    ours = dict(zip(clip.skeleton.names, clip.skeleton.pose(clip.qpos).positions.swapaxes(0, 1), strict=True))
    here = np.array([[ours[part] for part in limb] for limb in rigs.LIMBS])
    there = np.array([[capture.positions[part] for part in limb] for limb in rigs.LIMBS]) * clip.lengths.leg
    return quality.misfit(here, there)
