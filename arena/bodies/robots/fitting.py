"""Builds a `RobotModel` from a robot's MJCF: one free body, with Dohyo's own actuators and collision masks."""

import logging
from xml.etree import ElementTree

import mujoco
import numpy as np

from arena.bodies.robot_model import Foot, RobotModel
from arena.bodies.robots import actuators, capsules, collisions, facing, inference, packing, presets, symmetry, units
from arena.bodies.robots.presets import PRESETS, Preset, Servo
from arena.bodies.robots.settings import RobotSettings
from arena.utils.errors import DohyoError, unknown

_STANCES = ("home", "stand", "standing", "stance")
_SLACK = 0.01  # radians
_KIND = mujoco.mjtObj
_log = logging.getLogger("dohyo")


def fit(robot: RobotSettings) -> RobotModel:
    assert robot.stored is not None
    try:
        return _fit(robot, packing.unpack(robot.stored.packed, robot.mjcf), robot.stored.format)
    except ValueError as error:  # MuJoCo's compiler raises this too.
        raise DohyoError(f"In {robot.mjcf}: {' '.join(str(error).split())}") from None


def _fit(robot: RobotSettings, spec: mujoco.MjSpec, stored_format: int) -> RobotModel:
    _name_everything(spec)
    preset = PRESETS.get(robot.preset)
    if preset:
        _drop_spares(spec, preset)
    model = spec.compile()
    servos: dict[str, Servo] = {}
    if preset:
        robot, servos = _with_preset(robot, preset, model)
    if not robot.root:
        robot = robot.model_copy(update={"root": inference.root(model)})
        _log.info("The robot's root is taken to be %r. The setting robot.root overrides that.", robot.root)
    inside = model.body_rootid == _root(model, robot.root)
    if stored_format >= 3:
        units.check_lengths(model, inside)
        units.check_angles(model, inside)
    stance = _stance(model, robot.stance, robot.angles)
    columns = np.flatnonzero(inside[model.jnt_bodyid].repeat(np.diff(model.jnt_qposadr, append=model.nq)))
    masked = collisions.masked_geoms(model)
    collisions.reduce_masks(spec, model, inside, robot.self_collision and not preset)
    if stored_format >= 3:
        actuators.drop_dynamics(spec, model, inside)
    drives = actuators.take(spec, model, inside, servos)
    _cut_out(spec, robot.root)
    forward = "x" if stored_format == 1 and robot.forward == "auto" else robot.forward
    limp = _standing(spec, robot, stance[columns], forward)
    if stored_format == 1:
        collisions.make_falls_visible_in_format_1(limp)
    else:
        collisions.make_falls_visible(limp, masked)
    limp = _with_shapes(limp, robot, preset)
    if not model.nu and not robot.capsules:  # A URDF has no actuators, and no way to exclude a pair of bodies.
        _exclude_overlaps(limp)
    joints = actuators.add(limp, drives, robot)
    robot_model = RobotModel(limp.spec, joints, limp.feet, limp.rest, preset.body_names if preset else None)
    _check_feet(robot_model)
    robot_model = symmetry.with_twins(robot_model, by_anchors=stored_format == 1)
    if stored_format >= 3:
        robot_model.foot_contacts = max(robot_model.foot_contacts, collisions.count_foot_contacts(robot_model))
    return robot_model


def _drop_spares(spec: mujoco.MjSpec, preset: Preset) -> None:
    """Deletes the file's own pairs of geoms, and the geoms that the preset leaves out."""
    for element in (*spec.pairs, *(geom for geom in spec.geoms if geom.name in preset.spare_geoms)):
        spec.delete(element)


def _with_preset(robot: RobotSettings, preset: Preset, model: mujoco.MjModel) -> tuple[RobotSettings, dict[str, Servo]]:
    """Returns the settings with the preset's value for each that is unset, and the preset's servos by joint."""
    joints = [model.joint(index).name for index in range(model.njnt)]
    bodies = {model.body(index).name for index in range(model.nbody)}
    missing = [f"joint {each}" for each in preset.servos if not any(presets.matches(name, each) for name in joints)]
    needed = (*preset.body_names.tracked, *(name for pair in preset.self_collisions for name in pair))
    missing += [f"body {name}" for name in needed if name not in bodies]
    if missing:
        raise DohyoError(
            f"It has no {missing[0]}, so the preset {robot.preset} doesn't fit it. That preset is for"
            f" {preset.source} of MuJoCo Menagerie. Use that file, or set robot.preset to ''."
        )
    servos = presets.by_joint(preset.servos, joints)
    pose = {} if robot.stance else dict.fromkeys(servos, 0.0) | presets.by_joint(preset.pose, joints)
    names = preset.body_names
    filled = {"root": robot.root or names.tracked[0], "feet": robot.feet or names.feet, "angles": pose | robot.angles}
    return robot.model_copy(update=filled | {"capsules": robot.capsules is not False}), servos


def _with_shapes(limp: RobotModel, robot: RobotSettings, preset: Preset | None) -> RobotModel:
    """Fits capsules if the settings ask for them, and adds a preset's self-collisions."""
    if not (robot.capsules or preset):
        return limp
    limp = RobotModel(limp.spec, (), limp.feet, limp.rest)  # More geoms may have been made solid.
    if robot.capsules:
        limp = capsules.fit(limp)
        collisions.exclude_overlaps(limp)
    if preset and robot.self_collision:
        collisions.pair_bodies(limp, preset.self_collisions)
    return limp


def _exclude_overlaps(limp: RobotModel) -> None:
    if pairs := collisions.exclude_overlaps(limp):
        listed = ", ".join(f"{one} and {other}" for one, other in pairs)
        _log.info("These bodies overlap in the stance, so they don't collide with each other: %s.", listed)


def _standing(spec: mujoco.MjSpec, robot: RobotSettings, stance: np.ndarray, forward: str) -> RobotModel:
    """Returns the robot without actuators, with feet that collide, and facing +X. `stance` is its part of `qpos`."""
    feet = robot.feet or inference.feet(RobotModel(_upright(spec, robot.root, stance[3:7]), (), (), stance[7:]))
    if not robot.feet:
        listed = ", ".join(map(repr, feet))
        _log.info("The robot's feet are taken to be %s. The setting robot.feet overrides that.", listed)

    def turned(yaw: float) -> RobotModel:
        turn = np.empty(4)
        mujoco.mju_mulQuat(turn, np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]), stance[3:7])
        upright = _upright(spec, robot.root, turn)
        limp = RobotModel(upright, (), _feet(upright, feet), stance[7:])
        if limp.soles[limp.solids].any():
            return limp
        collisions.make_feet_solid(limp)
        return RobotModel(upright, (), limp.feet, limp.rest)

    as_placed = turned(0.0)
    if forward == "auto":
        forward = facing.detect(as_placed, robot.mjcf)
    return as_placed if forward == "x" else turned(-facing.YAWS[forward])


def _name_everything(spec: mujoco.MjSpec) -> None:
    """Names every unnamed body, joint and geom, since features and error messages refer to them by name."""
    for kind, elements in (("body", spec.bodies), ("joint", spec.joints), ("geom", spec.geoms)):
        for index, element in enumerate(elements):
            element.name = element.name or f"{kind} {index}"


def _root(model: mujoco.MjModel, name: str) -> int:
    free = [model.body(body).name for body in model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]]
    hint = f"These have one: {', '.join(free)}." if free else "No body has one: add <freejoint/> to it."
    if name not in (bodies := [model.body(index).name for index in range(1, model.nbody)]):
        raise unknown("root body", name, bodies)
    if name not in free:
        raise DohyoError(f"The root body {name!r} has no free joint. {hint}")
    return model.body(name).id


def _stance(model: mujoco.MjModel, name: str, angles: dict[str, float]) -> np.ndarray:
    """Returns the whole `qpos` of the stance, clipped to the joints' ranges."""
    keys = {model.key(index).name: model.key_qpos[index] for index in range(model.nkey) if model.key(index).name}
    if name and name not in keys:
        raise unknown("keyframe", name, keys or ["none, since it has none"])
    qpos = next((keys[key] for key in (name, *_STANCES) if key in keys), model.qpos0).copy()
    simple = np.isin(model.jnt_type, actuators.DRIVABLE)
    joints = {model.joint(index).name: model.jnt_qposadr[index] for index in np.flatnonzero(simple)}
    for joint, angle in angles.items():
        if joint not in joints:
            raise DohyoError(f"{unknown('joint', joint, joints)} It is in robot.angles. Set that to {{}} to clear it.")
        low, high = model.joint(joint).range
        if model.joint(joint).limited[0] and not low - _SLACK <= angle <= high + _SLACK:
            raise DohyoError(f"robot.angles gives {joint!r} {angle:g}, outside of {low:.3g} to {high:.3g} radians.")
        qpos[joints[joint]] = angle
    limited = model.jnt_limited.astype(bool) & simple
    qpos[model.jnt_qposadr[limited]] = np.clip(qpos[model.jnt_qposadr[limited]], *model.jnt_range[limited].T)
    return qpos


def _cut_out(spec: mujoco.MjSpec, name: str) -> None:
    """Deletes everything but the robot, including any equality constraint that holds it to the world."""
    bodily = [each for each in spec.equalities if each.objtype == _KIND.mjOBJ_BODY]
    rig = [each for each in bodily if {each.name1, each.name2} & {"", "world"}]
    others = spec.worldbody.add_frame()  # Each deletion walks the whole model, so one frame collects them all.
    for body in spec.worldbody.bodies:
        if body.name != name:
            body.set_frame(others)
    for element in (*rig, *spec.keys, others, *spec.worldbody.sites):
        spec.delete(element)
    spec.nkey = 0
    spec.body(name).joints[0].limited = False


def _upright(spec: mujoco.MjSpec, name: str, turn: np.ndarray) -> mujoco.MjSpec:
    """If the stance rotates the root, welds it at that rotation to a new root, which stands upright."""
    if np.allclose(turn[1:], 0, atol=1e-6):
        return spec
    spec = spec.copy()
    spec.delete(spec.body(name).joints[0])
    spec.compile()
    tree = ElementTree.fromstring(spec.to_xml())
    outer = next(body for body in tree.iter("body") if body.get("name") == name)
    inner = ElementTree.Element("body", outer.attrib | {"pos": "0 0 0", "quat": " ".join(map(str, turn))})
    inner[:] = outer[:]
    outer.attrib = {"name": f"{name} upright"}
    outer[:] = [ElementTree.Element("freejoint", name=f"{name} upright"), inner]
    return mujoco.MjSpec.from_string(ElementTree.tostring(tree, "unicode"))


def _feet(spec: mujoco.MjSpec, names: tuple[str, ...]) -> tuple[Foot, ...]:
    kinds = {geom.name: _KIND.mjOBJ_GEOM for geom in spec.geoms} | {b.name: _KIND.mjOBJ_XBODY for b in spec.bodies[1:]}
    for name in names:
        if name not in kinds:
            raise unknown("foot", name, kinds)
    return tuple(Foot(name, kinds[name]) for name in dict.fromkeys(names))


def _check_feet(robot_model: RobotModel) -> None:
    model = robot_model.model
    solids = robot_model.solids
    soles = np.array([robot_model.sole(foot)[solids] for foot in robot_model.feet])
    for foot, sole in zip(robot_model.feet, soles, strict=True):
        if not sole.any():
            raise DohyoError(
                f"The foot {foot.name!r} has no geom that collides. Give it one, or if a scene file has a <pair> for"
                " it, name that file in robot.mjcf."
            )
    for geom in solids[soles.sum(axis=0) > 1]:
        raise DohyoError(f"The geom {model.geom(geom).name!r} is in two feet. A foot includes its whole subtree.")
    if not soles[:, lowest := robot_model.depths(robot_model.posed(robot_model.rest), solids).argmax()].any():
        raise DohyoError(
            f"It would stand on the geom {model.geom(solids[lowest]).name!r}, which is not a foot. Add it to"
            " robot.feet, or name a keyframe in robot.stance."
        )
