"""Gives each joint that a robot's file drives one servo or one motor, as strong as the file's."""

import mujoco
import numpy as np

from arena.errors import DohyoError
from arena.physique import Joint
from arena.robots.settings import RobotSettings

DRIVABLE = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
_ON_JOINT = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
_UNLIMITED = 1e3  # radians
_STEP = 1 / 150  # seconds: the usual physics step


def replace(
    spec: mujoco.MjSpec, model: mujoco.MjModel, inside: np.ndarray, stance: np.ndarray, robot: RobotSettings
) -> tuple[Joint, ...]:
    """`model` is `spec` as it was, and `inside` says which of its bodies are the robot's."""
    drives: dict[int, list[tuple[float, float, float]]] = {}
    for index in range(model.nu):
        if inside[model.jnt_bodyid[target := _target(model, index)]]:
            drives.setdefault(target, []).append(_strength(model, index))
    if not drives:
        raise DohyoError(f"No <actuator> moves a joint of {robot.root!r}. Add a <motor> or a <position> for each.")
    for actuator in spec.actuators:
        spec.delete(actuator)
    joints = tuple(_drive(spec, model, target, np.max(own, axis=0), stance, robot) for target, own in drives.items())
    gains = {joint.name: joint.gain for joint in joints}
    for each in spec.joints:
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


def _drive(
    spec: mujoco.MjSpec, model: mujoco.MjModel, target: int, own: np.ndarray, stance: np.ndarray, robot: RobotSettings
) -> Joint:
    (limit, gain, damping), name = own.tolist(), model.joint(target).name
    if limit <= 0:
        raise DohyoError(f"The actuator of the joint {name!r} can give no torque.")
    low, high = model.jnt_range[target].tolist() if model.jnt_limited[target] else (-_UNLIMITED, _UNLIMITED)
    actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.forcelimited, actuator.forcerange = True, (-limit, limit)
    actuator.ctrllimited, actuator.gear[0], actuator.damping[0] = False, 1.0, 0.0  # whatever the file's defaults are
    if robot.control == "torque":
        gain, damping, scale = 0.0, 0.0, limit
        actuator.set_to_motor()
    else:
        if not gain:
            gain, damping = robot.stiffness * limit, robot.stiffness * limit * robot.damping_time
        scale = min(robot.action_scale, high - low)
        actuator.set_to_position(kp=gain)
    joint = spec.joint(name)
    joint.damping[0] += damping
    return Joint(name, low, float(stance[model.jnt_qposadr[target]]), high, gain, float(joint.damping[0]), limit, scale)
