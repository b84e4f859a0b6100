"""Finds a robot's left-right symmetry from its geometry, without using the names of its parts."""

import mujoco
import numpy as np

from arena.bodies.robot_model import RobotModel

_HINGE = mujoco.mjtJoint.mjJNT_HINGE.value
_REFLECT = np.array([1.0, -1.0, 1.0])
_TOLERANCE = 0.03  # in heights of the robot for places, in radians for angles, and relative for torques and masses


def with_twins(robot_model: RobotModel, by_anchors: bool = False) -> RobotModel:
    """Returns the robot with the mirror image of each joint and foot filled in, where it has one.

    `by_anchors` selects the stricter rule of robots stored in format 1, under which two joints need mirrored anchors.
    """
    model = robot_model.model
    data = robot_model.posed(robot_model.rest)
    _, aside, size = robot_model.centre
    if abs(aside) > _TOLERANCE * size:
        return robot_model
    mujoco.mj_comPos(model, data)
    moved = model.actuator_trnid[:, 0]
    anchors = data.xanchor[moved] / size
    axes = data.xaxis[moved]
    is_hinge = model.jnt_type[moved, None] == _HINGE
    # A reflection reverses the direction of a rotation about an axis, but not that of a slide along it.
    images = axes * _REFLECT * np.where(is_hinge, -1, 1)
    alignment = images @ axes.T
    joints = list(robot_model.joints)
    is_in_place = _gaps(anchors) < _TOLERANCE
    load_gaps = _gaps(data.subtree_com[model.jnt_bodyid[moved]] / size)
    if not by_anchors:
        # An anchor can be anywhere along a hinge's axis, and anywhere at all for a slide. The left and right hips may
        # then share one axis, so what tells them apart is the centre of the mass that each moves.
        lines = np.cross(axes, np.cross(anchors, axes)) * is_hinge
        is_in_place |= (_gaps(lines) < _TOLERANCE) & (load_gaps < _TOLERANCE)
    burdens = np.log([(joint.torque_limit, joint.action_scale) for joint in joints])
    burdens = np.column_stack([burdens, np.log(model.body_subtreemass[model.jnt_bodyid[moved]])])
    angles = np.array([(joint.low - joint.stance, joint.high - joint.stance) for joint in joints])
    for index, joint in enumerate(robot_model.joints):
        others = np.flatnonzero(is_in_place[index] & (np.abs(alignment[index]) > np.cos(_TOLERANCE)))
        if not by_anchors:  # The last match is kept.
            others = others[np.argsort(-load_gaps[index, others])]
        for other in others:
            sign = float(np.sign(alignment[index, other]))
            ours = np.r_[np.sort(sign * angles[index]), burdens[index]]
            if np.allclose(ours, np.r_[angles[other], burdens[other]], rtol=0, atol=_TOLERANCE):
                joints[index] = joint._replace(twin=joints[other].name, mirror_sign=sign)
    soles = np.array([data.geom_xpos[robot_model.sole(foot)].mean(axis=0) for foot in robot_model.feet]) / size
    feet = [
        foot._replace(twin=robot_model.feet[row.argmin()].name) if row.min() < _TOLERANCE else foot
        for foot, row in zip(robot_model.feet, _gaps(soles), strict=True)
    ]
    return RobotModel(robot_model.spec, tuple(joints), tuple(feet), robot_model.rest, robot_model.body_names)


def _gaps(points: np.ndarray) -> np.ndarray:
    """Returns the distance from each point's mirror image to each point."""
    return np.abs(points[:, None] * _REFLECT - points[None]).max(axis=-1)
