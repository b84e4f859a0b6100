"""Gives each joint that a robot's file drives one servo or one motor, as strong as the file's."""

from typing import NamedTuple

import mujoco
import numpy as np

from arena.bodies.robot_model import Joint, RobotModel, geoms_of
from arena.bodies.robots.settings import RobotSettings
from arena.utils.errors import DohyoError

DRIVABLE = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
_ON_JOINT = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
_AFFINE = mujoco.mjtBias.mjBIAS_AFFINE.value
_UNLIMITED = 1e3  # radians
_MARGIN = 1.7
_STEP = 1 / 150  # seconds: the usual physics step


class Drive(NamedTuple):
    """What a file's actuators do to one joint. A motor has no gain."""

    torque_limit: float
    gain: float
    damping: float
    armature: float


def take(spec: mujoco.MjSpec, model: mujoco.MjModel, inside: np.ndarray, root: str) -> dict[str, Drive]:
    """Removes all actuators, and returns the drive of each joint of the bodies that are `inside` the robot."""
    found: dict[int, list[int]] = {}
    for index in np.flatnonzero(_moves(model, inside)).tolist():
        found.setdefault(_target(model, index), []).append(index)
    if not found:
        raise DohyoError(f"No <actuator> moves a joint of {root!r}. Add a <motor> or a <position> for each.")
    for actuator in spec.actuators:
        spec.delete(actuator)
    return {model.joint(joint).name: _drive(model, joint, own) for joint, own in found.items()}


def add(limp: RobotModel, drives: dict[str, Drive], robot: RobotSettings) -> tuple[Joint, ...]:
    """To the spec of a physique that has no actuators."""
    joints = tuple(_add(limp, name, drive, robot) for name, drive in drives.items())
    gains, model, tendons = {joint.name: joint.gain for joint in joints}, limp.model, _tendon_inertias(limp)
    for each in limp.spec.joints:
        # Scenes integrate damping and springs explicitly. This is the inertia that an implicit step would add.
        each.armature += _STEP * each.damping[0] + _STEP**2 * (each.stiffness[0] + gains.get(each.name, 0.0))
        each.armature += tendons[model.dof_jntid == model.joint(each.name).id].max()
    return joints


def _tendon_inertias(limp: RobotModel) -> np.ndarray:
    """For each degree of freedom, a bound on what an implicit step would add for the tendons' damping and springs."""
    model, data = limp.model, limp.posed(limp.rest)
    mujoco.mj_comPos(model, data)
    mujoco.mj_tendon(model, data)
    levers = np.zeros((model.ntendon, model.nv))
    mujoco.mju_sparse2dense(levers, np.abs(data.ten_J), model.ten_J_rownnz, model.ten_J_rowadr, model.ten_J_colind)
    return (_STEP * model.tendon_damping + _STEP**2 * model.tendon_stiffness) * levers.sum(axis=1) @ levers


def _moves(model: mujoco.MjModel, inside: np.ndarray) -> np.ndarray:
    """For each actuator, whether it acts on the robot."""
    data, moments = mujoco.MjData(model), np.zeros((model.nu, model.nv))
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
        stage(model, data)  # Collisions are left out, since thousands of overlapping geoms would fill MuJoCo's memory.
    pattern = np.ones_like(data.actuator_moment)
    mujoco.mju_sparse2dense(moments, pattern, data.moment_rownnz, data.moment_rowadr, data.moment_colind)
    return np.asarray(moments[:, inside[model.dof_bodyid]].any(axis=1))


def _target(model: mujoco.MjModel, index: int) -> int:
    target = int(model.actuator_trnid[index, 0])
    is_plain = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED
    if not (is_plain and model.actuator_trntype[index] in _ON_JOINT and model.jnt_type[target] in DRIVABLE):
        name = model.actuator(index).name or f"number {index}"
        raise DohyoError(f"The actuator {name!r} is no motor or servo of one hinge or slide. Only those can be run.")
    return target


def _drive(model: mujoco.MjModel, joint: int, own: list[int]) -> Drive:
    """Of several actuators together, as the joint feels them through their gears."""
    gears, is_affine = np.abs(model.actuator_gear[own, 0]), model.actuator_biastype[own] == _AFFINE
    _, gains, dampings = -model.actuator_biasprm[own, :3].T * gears**2 * is_affine
    controls = np.where(model.actuator_ctrllimited[own], np.abs(model.actuator_ctrlrange[own]).max(axis=1), 1.0)
    travel = np.ptp(model.jnt_range[joint]) if model.jnt_limited[joint] else np.pi
    most = np.where(gains > 0, gains * travel, gears * np.abs(model.actuator_gainprm[own, 0]) * controls)
    stated = gears * np.abs(model.actuator_forcerange[own]).max(axis=1)
    is_motor = (gains <= 0) & model.actuator_ctrllimited[own].astype(bool)
    limits = np.where(model.actuator_forcelimited[own], np.where(is_motor, np.minimum(most, stated), stated), most)
    is_damper = (gains <= 0) & (dampings > 0)  # a velocity servo, which beside another is no more than that
    limit = limits.sum() if is_damper.all() else limits[~is_damper].sum()
    if model.jnt_actfrclimited[joint]:
        capped = np.abs(model.jnt_actfrcrange[joint]).max()
        is_stated = (model.actuator_forcelimited[own] | is_motor).all()
        limit = min(limit, capped) if is_stated else capped
    damping, armature = dampings.sum() + model.actuator_damping[own] @ gears**2, model.actuator_armature[own] @ gears**2
    return Drive(*map(float, (limit, gains.sum(), damping, armature)))


def _add(limp: RobotModel, name: str, drive: Drive, robot: RobotSettings) -> Joint:
    (limit, gain, damping, armature), own, joint = drive, limp.model.joint(name), limp.spec.joint(name)
    if limit <= 0:
        raise DohyoError(f"The actuator of the joint {name!r} can give no torque.")
    low, high = own.range.tolist() if own.limited[0] else (-_UNLIMITED, _UNLIMITED)
    actuator = limp.spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.forcelimited, actuator.forcerange = True, (-limit, limit)
    # Whatever the file's defaults are:
    actuator.ctrllimited, actuator.gear[0], actuator.damping[0], actuator.armature = False, 1.0, 0.0, 0.0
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
    joint.armature += armature
    return Joint(name, low, float(limp.rest[own.qposadr[0] - 7]), high, gain, float(joint.damping[0]), limit, scale)


def _holding_gain(limp: RobotModel, body: int) -> float:
    """For a joint with a foot below it. Servos less stiff together than weight times height let a body topple."""
    if not limp.soles[geoms_of(limp.model, mujoco.mjtObj.mjOBJ_XBODY, body)].any():
        return 0.0
    weight = limp.model.body_mass.sum() * -limp.model.opt.gravity[2]
    return float(_MARGIN * weight * limp.centre[2] / len(limp.feet))
