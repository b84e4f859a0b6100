"""Replaces a robot's actuators with one servo or motor for each driven joint, of the same strength."""

import logging
from typing import NamedTuple

import mujoco
import numpy as np

from arena.bodies.robot_model import Joint, RobotModel, geoms_of
from arena.bodies.robots.presets import Servo
from arena.bodies.robots.settings import RobotSettings
from arena.utils.errors import DohyoError

DRIVABLE = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
_ON_JOINT = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
_AFFINE = mujoco.mjtBias.mjBIAS_AFFINE.value
_UNLIMITED = 1e3  # radians
_MARGIN = 1.7  # the factor by which a leg's gain exceeds the least gain that keeps the robot standing
_STEP = 1 / 150  # seconds: the usual physics step
_STABLE = 3.6  # An explicit step is stable while (2 · damping · step + gain · step²) / inertia is under 4.
_log = logging.getLogger("dohyo")


class Drive(NamedTuple):
    """The combined effect of a file's actuators on one joint. A motor has the gain 0."""

    torque_limit: float
    gain: float
    damping: float
    armature: float


def take(
    spec: mujoco.MjSpec, model: mujoco.MjModel, inside: np.ndarray, servos: dict[str, Servo]
) -> dict[str, Drive | Servo]:
    """Removes all actuators, and returns the drive of each joint of the bodies that are `inside` the robot.

    A preset's `servos` replace the drives of their joints.
    """
    found: dict[int, list[int]] = {}
    for index in np.flatnonzero(_moves(model, inside)).tolist():
        found.setdefault(_target(model, index), []).append(index)
    for actuator in spec.actuators:
        spec.delete(actuator)
    if found:
        return {model.joint(joint).name: _drive(model, joint, own) for joint, own in found.items()} | servos
    return _implied_drives(model, inside, servos)


def drop_dynamics(spec: mujoco.MjSpec, model: mujoco.MjModel, inside: np.ndarray) -> None:
    """Keeps the delay and the filter of the file's default actuator from reaching Dohyo's, which have no state."""
    has_state = (model.actuator_delay > 0) | (model.actuator_dyntype != mujoco.mjtDyn.mjDYN_NONE)
    if len(slow := np.flatnonzero(has_state & _moves(model, inside))):
        _log.warning(
            "The delay or filter of the actuator %r%s is left out. The setting randomise.delay delays all actions.",
            _name(model, slow[0]),
            f" and of {len(slow) - 1} more" * (len(slow) > 1),
        )
    default = spec.default.actuator
    default.delay = 0
    default.nsample = 0
    default.dyntype = mujoco.mjtDyn.mjDYN_NONE
    default.actlimited = mujoco.mjtLimited.mjLIMITED_AUTO
    default.actrange = (0, 0)
    default.actdim = -1
    default.ctrlspec = 0


def _implied_drives(model: mujoco.MjModel, inside: np.ndarray, servos: dict[str, Servo]) -> dict[str, Drive | Servo]:
    """For a robot without actuators, such as any URDF, gives a motor to each joint that states a torque limit."""
    drives: dict[str, Drive | Servo] = {}
    passive = []
    for joint in np.flatnonzero(inside[model.jnt_bodyid] & np.isin(model.jnt_type, DRIVABLE)):
        name = model.joint(joint).name
        if name in servos:
            drives[name] = servos[name]
        elif model.jnt_actfrclimited[joint]:
            drives[name] = Drive(float(np.abs(model.jnt_actfrcrange[joint]).max()), 0.0, 0.0, 0.0)
        else:
            passive.append(name)
    if not drives:
        raise DohyoError(
            f"No <actuator> moves a joint of {model.body(inside.argmax()).name!r}, and no joint states a torque limit."
            " Give each a <motor>, a <position> or an actuatorfrcrange, or in a URDF an effort."
        )
    if passive:
        _log.warning("These joints have no actuator and no torque limit, so they move freely: %s.", ", ".join(passive))
    return drives


def add(limp: RobotModel, drives: dict[str, Drive | Servo], robot: RobotSettings) -> tuple[Joint, ...]:
    """Adds an actuator for each drive to the spec of `limp`, a robot without actuators, and returns the joints."""
    joints = tuple(
        _add_servo(limp, name, drive, robot) if isinstance(drive, Servo) else _add(limp, name, drive, robot)
        for name, drive in drives.items()
    )
    gains = {joint.name: joint.gain for joint in joints}
    model = limp.model
    tendons = _tendon_inertias(limp)
    for each in limp.spec.joints:
        # Scenes integrate damping and springs explicitly.
        spring = _STEP**2 * (each.stiffness[0] + gains.get(each.name, 0.0))
        if isinstance(servo := drives.get(each.name), Servo):  # A preset's armature stays, if it is stable.
            damping = each.damping[0] + servo.damping * (robot.control == "position")
            each.armature = max(servo.armature, (2 * _STEP * damping + spring) / _STABLE)
        else:  # This is the inertia that an implicit step would add.
            each.armature += _STEP * each.damping[0] + spring
        each.armature += tendons[model.dof_jntid == model.joint(each.name).id].max()
    return joints


def _tendon_inertias(limp: RobotModel) -> np.ndarray:
    """Bounds the inertia that an implicit step would add to each degree of freedom for tendons' damping and springs."""
    model = limp.model
    data = limp.posed(limp.rest)
    mujoco.mj_comPos(model, data)
    mujoco.mj_tendon(model, data)
    levers = np.zeros((model.ntendon, model.nv))
    mujoco.mju_sparse2dense(levers, np.abs(data.ten_J), model.ten_J_rownnz, model.ten_J_rowadr, model.ten_J_colind)
    return (_STEP * model.tendon_damping + _STEP**2 * model.tendon_stiffness) * levers.sum(axis=1) @ levers


def _moves(model: mujoco.MjModel, inside: np.ndarray) -> np.ndarray:
    """Returns a mask of the actuators that act on the robot."""
    data = mujoco.MjData(model)
    moments = np.zeros((len(data.moment_rownnz), model.nv))
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
        stage(model, data)  # Collisions are left out, since thousands of overlapping geoms would fill MuJoCo's memory.
    pattern = np.ones_like(data.actuator_moment)
    mujoco.mju_sparse2dense(moments, pattern, data.moment_rownnz, data.moment_rowadr, data.moment_colind)
    return np.asarray(moments[np.ix_(model.actuator_outadr, inside[model.dof_bodyid])].any(axis=1))


def _name(model: mujoco.MjModel, index: int) -> str:
    return mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, index) or f"number {index}"


def _target(model: mujoco.MjModel, index: int) -> int:
    target = int(model.actuator_trnid[index, 0])
    name = _name(model, index)
    is_pid = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_PID
    if is_pid and (model.actuator_actnum[index] or not model.actuator_biasprm[index, 1]):
        raise DohyoError(f"The <pid> actuator {name!r} isn't a PD servo. Give it a kp, and no ki or slewmax.")
    is_plain = is_pid or model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED
    if not (is_plain and model.actuator_trntype[index] in _ON_JOINT and model.jnt_type[target] in DRIVABLE):
        raise DohyoError(f"The actuator {name!r} is not a motor or servo of one hinge or slide, which Dohyo requires.")
    return target


def _drive(model: mujoco.MjModel, joint: int, own: list[int]) -> Drive:
    """Combines the actuators of one joint, taking their gears into account."""
    gears = np.abs(model.actuator_gear[model.actuator_outadr[own], 0])
    inputs = model.actuator_ctrladr[own]  # A <pid> has several.
    is_affine = model.actuator_biastype[own] == _AFFINE
    _, gains, dampings = -model.actuator_biasprm[own, :3].T * gears**2 * is_affine
    controls = np.where(model.actuator_ctrllimited[inputs], np.abs(model.actuator_ctrlrange[inputs]).max(axis=1), 1.0)
    travel = np.ptp(model.jnt_range[joint]) if model.jnt_limited[joint] else np.pi
    most = np.where(gains > 0, gains * travel, gears * np.abs(model.actuator_gainprm[own, 0]) * controls)
    stated = gears * np.abs(model.actuator_forcerange[own]).max(axis=1)
    is_motor = (gains <= 0) & model.actuator_ctrllimited[inputs].astype(bool)
    limits = np.where(model.actuator_forcelimited[own], np.where(is_motor, np.minimum(most, stated), stated), most)
    is_damper = (gains <= 0) & (dampings > 0)  # Beside another actuator, a velocity servo only adds damping.
    limit = limits.sum() if is_damper.all() else limits[~is_damper].sum()
    if model.jnt_actfrclimited[joint]:
        capped = np.abs(model.jnt_actfrcrange[joint]).max()
        is_stated = (model.actuator_forcelimited[own] | is_motor).all()
        limit = min(limit, capped) if is_stated else capped
    damping = dampings.sum() + model.actuator_damping[own] @ gears**2
    armature = model.actuator_armature[own] @ gears**2
    return Drive(*map(float, (limit, gains.sum(), damping, armature)))


def _add(limp: RobotModel, name: str, drive: Drive, robot: RobotSettings) -> Joint:
    limit, gain, damping, armature = drive
    own = limp.model.joint(name)
    joint = limp.spec.joint(name)
    if limit <= 0:
        raise DohyoError(f"The actuator of the joint {name!r} can give no torque.")
    low, stance, high = _angles(limp, name)
    actuator = _new_actuator(limp.spec, name, limit)
    if robot.control == "torque":
        gain = 0.0
        damping = 0.0
        scale = limit
        actuator.set_to_motor()
    else:
        scale = min(robot.action_scale, high - low)
        if not gain:
            gain = max(robot.stiffness * limit, _holding_gain(limp, own.bodyid[0]))
            damping = gain * robot.damping_time
            scale = min(scale, robot.action_scale * robot.stiffness * limit / gain)
        actuator.set_to_position(kp=gain)
    joint.damping[0] += damping
    joint.armature += armature
    return Joint(name, low, stance, high, gain, float(joint.damping[0]), limit, scale)


def _add_servo(limp: RobotModel, name: str, servo: Servo, robot: RobotSettings) -> Joint:
    """The damping is the actuator's, so the torque limit caps the whole PD torque, as it does in a real motor.

    A preset's joints have no dry friction, as BeyondMimic's have none. On `simd` it is costly.
    """
    limit = servo.torque_limit
    limp.spec.joint(name).frictionloss = 0
    limp.spec.joint(name).actfrclimited = False
    actuator = _new_actuator(limp.spec, name, limit)
    if robot.control == "torque":
        actuator.set_to_motor()
        return Joint(name, *_angles(limp, name), 0.0, 0.0, limit, limit)
    actuator.set_to_position(kp=servo.gain, kv=servo.damping)
    return Joint(name, *_angles(limp, name), servo.gain, servo.damping, limit, robot.action_scale * servo.action_scale)


def _angles(limp: RobotModel, name: str) -> tuple[float, float, float]:
    """Returns the joint's lower limit, its angle in the stance and its upper limit."""
    own = limp.model.joint(name)
    low, high = own.range.tolist() if own.limited[0] else (-_UNLIMITED, _UNLIMITED)
    return low, float(limp.rest[own.qposadr[0] - 7]), high


def _new_actuator(spec: mujoco.MjSpec, joint: str, limit: float) -> mujoco.MjsActuator:
    actuator = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.forcelimited = True
    actuator.forcerange = (-limit, limit)
    # These values override the defaults of the robot's file.
    actuator.ctrllimited = False
    actuator.gear[0] = 1.0
    actuator.damping[0] = 0.0
    actuator.armature = 0.0
    return actuator


def _holding_gain(limp: RobotModel, body: int) -> float:
    """Returns the gain that a leg's joint needs for standing, or 0 if there is no foot below the joint.

    A body topples if the summed stiffness of its legs is less than its weight times the height of its centre of mass.
    """
    if not limp.soles[geoms_of(limp.model, mujoco.mjtObj.mjOBJ_XBODY, body)].any():
        return 0.0
    weight = limp.model.body_mass.sum() * -limp.model.opt.gravity[2]
    return float(_MARGIN * weight * limp.centre[2] / len(limp.feet))
