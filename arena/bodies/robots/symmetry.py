"""Finds a robot's left-right symmetry from its shape, whatever its parts are called."""

import mujoco
import numpy as np

from arena.bodies.robot_model import RobotModel

_HINGE = mujoco.mjtJoint.mjJNT_HINGE.value
_REFLECT = np.array([1.0, -1.0, 1.0])
_TOLERANCE = 0.03  # of its height, of a radian, and of a strength or a mass


def with_twins(robot_model: RobotModel, by_anchors: bool = False) -> RobotModel:
    """With each joint's and foot's mirror image named, if it has one.

    `by_anchors` is the stricter rule of robots stored in format 1, under which twins need mirrored anchors.
    """
    model, data, (_, aside, size) = robot_model.model, robot_model.posed(robot_model.rest), robot_model.centre
    if abs(aside) > _TOLERANCE * size:
        return robot_model
    mujoco.mj_comPos(model, data)
    moved = model.actuator_trnid[:, 0]
    anchors, axes, is_hinge = data.xanchor[moved] / size, data.xaxis[moved], model.jnt_type[moved, None] == _HINGE
    # A reflection reverses the sense of a turn, but not that of a slide.
    images = axes * _REFLECT * np.where(is_hinge, -1, 1)
    alignment, joints = images @ axes.T, list(robot_model.joints)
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
    return RobotModel(robot_model.spec, tuple(joints), tuple(feet), robot_model.rest)


def _gaps(points: np.ndarray) -> np.ndarray:
    """How far each point's mirror image is from each point."""
    return np.abs(points[:, None] * _REFLECT - points[None]).max(axis=-1)
