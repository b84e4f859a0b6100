"""Finds a robot's left-right symmetry from its shape, whatever its parts are called."""

import mujoco
import numpy as np

from arena.physique import Physique

_HINGE = mujoco.mjtJoint.mjJNT_HINGE.value
_REFLECT = np.array([1.0, -1.0, 1.0])
_TOLERANCE = 0.03  # of its height, of a radian, and of a strength or a mass


def with_twins(physique: Physique) -> Physique:
    """With each joint's and foot's mirror image named, if it has one."""
    model, data, (_, aside, size) = physique.model, physique.posed(physique.rest), physique.centre
    if abs(aside) > _TOLERANCE * size:
        return physique
    moved = model.actuator_trnid[:, 0]
    places, axes = data.xanchor[moved] / size, data.xaxis[moved]
    # A reflection reverses the sense of a turn, but not that of a slide.
    images = axes * _REFLECT * np.where(model.jnt_type[moved, None] == _HINGE, -1, 1)
    alignment, joints = images @ axes.T, list(physique.joints)
    burdens = np.log([(joint.torque_limit, joint.action_scale) for joint in joints])
    burdens = np.column_stack([burdens, np.log(model.body_subtreemass[model.jnt_bodyid[moved]])])
    angles = np.array([(joint.low - joint.stance, joint.high - joint.stance) for joint in joints])
    for index, joint in enumerate(physique.joints):
        for other in np.flatnonzero(np.abs(alignment[index]) > np.cos(_TOLERANCE)):
            sign = float(np.sign(alignment[index, other]))
            ours = np.r_[places[index] * _REFLECT, np.sort(sign * angles[index]), burdens[index]]
            if np.allclose(ours, np.r_[places[other], angles[other], burdens[other]], rtol=0, atol=_TOLERANCE):
                joints[index] = joint._replace(twin=joints[other].name, mirror_sign=sign)
    soles = np.array([data.geom_xpos[physique.sole(foot)].mean(axis=0) for foot in physique.feet]) / size
    gaps = np.abs(soles[:, None] * _REFLECT - soles[None]).max(axis=-1)
    feet = [
        foot._replace(twin=physique.feet[row.argmin()].name) if row.min() < _TOLERANCE else foot
        for foot, row in zip(physique.feet, gaps, strict=True)
    ]
    return Physique(physique.spec, tuple(joints), tuple(feet), physique.rest)
