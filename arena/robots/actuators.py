"""Gives each joint that a robot's file drives one servo or one motor, as strong as the file's."""

from typing import NamedTuple

import mujoco
import numpy as np

from arena.errors import DohyoError
from arena.physique import Joint, Physique, geoms_of
from arena.robots.settings import RobotSettings

DRIVABLE = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
_ON_JOINT = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
_UNLIMITED = 1e3  # radians
_MARGIN = 1.7
_STEP = 1 / 150  # seconds: the usual physics step


class Drive(NamedTuple):
    """What a file's actuators do to one joint. A motor has no gain and no damping."""

    torque_limit: float
    gain: float
    damping: float


def take(spec: mujoco.MjSpec, model: mujoco.MjModel, inside: np.ndarray, root: str) -> dict[str, Drive]:
    """Removes all actuators, and returns the drive of each joint of the bodies that are `inside` the robot."""
    found: dict[str, list[tuple[float, float, float]]] = {}
    for index in range(model.nu):
        if inside[model.jnt_bodyid[target := _target(model, index)]]:
            found.setdefault(model.joint(target).name, []).append(_strength(model, index))
    if not found:
        raise DohyoError(f"No <actuator> moves a joint of {root!r}. Add a <motor> or a <position> for each.")
    for actuator in spec.actuators:
        spec.delete(actuator)
    return {name: Drive(*np.max(own, axis=0).tolist()) for name, own in found.items()}


def add(limp: Physique, drives: dict[str, Drive], robot: RobotSettings) -> tuple[Joint, ...]:
    """To the spec of a physique that has no actuators."""
    joints = tuple(_add(limp, name, drive, robot) for name, drive in drives.items())
    gains = {joint.name: joint.gain for joint in joints}
    for each in limp.spec.joints:
        # Scenes integrate damping and springs explicitly. This is the inertia that an implicit step would add.
        each.armature += _STEP * each.damping[0] + _STEP**2 * (each.stiffness[0] + gains.get(each.name, 0.0))
    return joints


def _target(model: mujoco.MjModel, index: int) -> int:
    target = int(model.actuator_trnid[index, 0])
    is_plain = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED
    if not (is_plain and model.actuator_trntype[index] in _ON_JOINT and model.jnt_type[target] in DRIVABLE):
        name = model.actuator(index).name or f"number {index}"
        raise DohyoError(
            f"The actuator {name!r} is no motor or servo of one hinge or slide, and only those can be run."
        )
    return target


def _strength(model: mujoco.MjModel, index: int) -> tuple[float, float, float]:
    """Its torque limit, and its gain and damping if it is a servo, all at the joint."""
    own, gear = model.actuator(index), abs(model.actuator_gear[index, 0])
    _, gain, damping = -own.biasprm[:3] * gear**2 * (own.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE)
    limits = [gear * np.abs(own.forcerange).max()] * int(own.forcelimited[0])
    if model.jnt_actfrclimited[own.trnid[0]]:
        limits.append(np.abs(model.jnt_actfrcrange[own.trnid[0]]).max())
    whole = gain or gear * abs(own.gainprm[0])  # what a radian of error, or a control of 1, gives
    if not gain and own.ctrllimited[0]:
        limits.append(whole * np.abs(own.ctrlrange).max())
    return min(limits, default=whole), gain, damping + model.actuator_damping[index] * gear**2


def _add(limp: Physique, name: str, drive: Drive, robot: RobotSettings) -> Joint:
    (limit, gain, damping), own, joint = drive, limp.model.joint(name), limp.spec.joint(name)
    if limit <= 0:
        raise DohyoError(f"The actuator of the joint {name!r} can give no torque.")
    low, high = own.range.tolist() if own.limited[0] else (-_UNLIMITED, _UNLIMITED)
    actuator = limp.spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.forcelimited, actuator.forcerange = True, (-limit, limit)
    actuator.ctrllimited, actuator.gear[0], actuator.damping[0] = False, 1.0, 0.0  # whatever the file's defaults are
    if robot.control == "torque":
        gain, damping, scale = 0.0, 0.0, limit
        actuator.set_to_motor()
    else:
        scale = min(robot.action_scale, high - low)
        if not gain:
            gain = max(robot.stiffness * limit, _holding_gain(limp, own.bodyid[0]))
            damping, scale = gain * robot.damping_time, min(scale, robot.action_scale * robot.stiffness * limit / gain)
        actuator.set_to_position(kp=gain)
    joint.damping[0] += damping
    return Joint(name, low, float(limp.rest[own.qposadr[0] - 7]), high, gain, float(joint.damping[0]), limit, scale)


def _holding_gain(limp: Physique, body: int) -> float:
    """For a joint with a foot below it. Servos less stiff together than weight times height let a body topple."""
    if not limp.soles[geoms_of(limp.model, mujoco.mjtObj.mjOBJ_XBODY, body)].any():
        return 0.0
    weight = limp.model.body_mass.sum() * -limp.model.opt.gravity[2]
    return float(_MARGIN * weight * limp.centre[2] / len(limp.feet))
