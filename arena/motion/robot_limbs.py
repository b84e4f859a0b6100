"""Measures a robot's legs and arms as a person's: two bones, with a knee or an elbow between them."""

from typing import NamedTuple

import mujoco
import numpy as np
from jaxtyping import Float

from arena.bodies import anatomy
from arena.bodies.robot_skeleton import RobotSkeleton
from arena.motion.capture import X, Y
from arena.utils import frames

_LEAST_BEND = 0.15  # radians, since a knee that locks straight snaps
_CLEARLY = 0.2  # radians by which a hinge must favour one way of bending


class Limb(NamedTuple):
    """Parts are indices of the skeleton's, and points are in the stance, with the root at the origin."""

    base: int
    """The part of the trunk that the limb is attached to."""
    upper: int
    lower: int
    tip: int
    points: Float[np.ndarray, "3 3"]
    """The hip, the knee and the ankle, or the shoulder, the elbow and the hand."""
    hinge: Float[np.ndarray, "3"]
    """The axis of the knee or elbow. Its sign is that of a person's, which points left when the limb hangs down."""
    ranges: dict[int, tuple[float, float]]
    """For the knee or elbow, by its joint's index, the angles at which it is bent the right way."""

    @property
    def bones(self) -> Float[np.ndarray, "2 3"]:
        return np.diff(self.points, axis=0)


def measure(skeleton: RobotSkeleton, chain: list[int], is_leg: bool) -> Limb:
    """`chain` lists the limb's joints. If it has only one, the limb is straight and its hinge is zero."""
    robot = skeleton.robot_model
    model = robot.model
    data = robot.posed(robot.rest)
    mujoco.mj_comPos(model, data)
    joints = model.actuator_trnid[chain, 0]
    anchors, axes = data.xanchor[joints], data.xaxis[joints]
    bodies = anatomy.joint_bodies(robot)[chain]
    parts = bodies - 1
    base = skeleton.parents[parts[0]]
    far = 2 * data.subtree_com[bodies[-1]] - anchors[-1]
    if len(chain) == 1:
        return Limb(base, parts[0], parts[0], parts[0], np.linspace(anchors[0], far, 3), np.zeros(3), {})
    # Of all the axes, the knee's or the elbow's is the one that is furthest from both ends of the limb.
    levers = np.minimum(*(frames.length(np.cross(axes, end - anchors)) for end in (anchors[0], far)))
    at = 1 + int(levers[1:].argmax())
    top = _meeting_point(anchors[:at], axes[:at])
    end = _meeting_point(anchors[at + 1 :], axes[at + 1 :]) if is_leg and at + 1 < len(chain) else far
    # An anchor can be anywhere along its axis, so all three points are put in the plane in which the limb bends.
    top, middle = (point + axes[at] * ((end - point) @ axes[at]) for point in (top, anchors[at]))
    points = np.array([top, middle, end])
    upper, lower = np.diff(points, axis=0)
    joint = robot.joints[chain[at]]
    bend = np.arctan2(np.cross(upper, lower) @ axes[at], upper @ lower)
    # A hinge bends the way in which it has more range from straight, or else the way in which the stance bends it.
    hints = (joint.low + joint.high) / 2 - joint.stance + bend if np.isfinite(joint.high - joint.low) else 0.0, bend
    forward = np.cross(axes[at], lower) @ X - 0.5 * np.cross(axes[at], lower) @ Y * np.sign(top[1])
    usual = -forward if is_leg else forward
    bending = np.sign(next((hint for hint in hints if abs(hint) > _CLEARLY), usual))
    hinge = axes[at] * bending * (1 if is_leg else -1)
    straightest = np.clip(joint.stance - bend + bending * _LEAST_BEND * is_leg, joint.low, joint.high)
    bent = (straightest, joint.high) if bending > 0 else (joint.low, straightest)
    return Limb(base, parts[at - 1], parts[at], parts[-1], points, hinge, {chain[at]: bent})


def _meeting_point(anchors: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Returns the point that is nearest to all of the axes. Where they leave it open, it is near their anchors."""
    across = 1.01 * np.eye(3) - axes[:, :, None] * axes[:, None]
    return np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, anchors))
