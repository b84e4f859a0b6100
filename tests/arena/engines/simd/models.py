"""Seeded random scenes with everything that the engine covers, and states of them that MuJoCo has simulated."""

import functools

import mujoco
import numpy as np

import arena
from arena.scene.scene import COUNT, NET_FORCE, sense_contacts

GEOM, JOINT, KIND = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtObj
WORLDS = 12
_ROUND, _CORNERED, _BALL = 1, 2, 4  # collision bits


def _quaternion(random):
    quaternion = random.normal(size=4)
    return quaternion / np.linalg.norm(quaternion)


def _add_joint(spec, body, random):
    joint = body.add_joint(
        name=f"joint {len(spec.joints)}",
        type=JOINT.mjJNT_SLIDE if random.random() < 0.25 else JOINT.mjJNT_HINGE,
        axis=random.normal(size=3),
        pos=random.uniform(-0.05, 0.05, 3),
        ref=random.uniform(-0.05, 0.05),
        springref=random.uniform(-0.2, 0.2),
        stiffness=random.choice([0.0, 5.0]),
        damping=random.uniform(0, 1),
        armature=random.uniform(0.02, 0.1),
        frictionloss=random.choice([0, 0, 0.5]),
    )
    if random.random() < 0.7:
        joint.range, joint.margin = (-0.1, 0.15), random.choice([0, 0.02])
        joint.solref_limit = [(0.02, 1), (0.04, 0.7), (-900, -50)][random.integers(3)]
        joint.solimp_limit[2:] = random.uniform(0.001, 0.05), random.uniform(0.3, 0.7), random.choice([1, 2, 3])
    if random.random() < 0.3:
        joint.actfrcrange = (-2, 1)
    for _ in range(random.integers(3)):
        actuator = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.gear[0], actuator.ctrlrange, actuator.forcerange = random.uniform(-2, 2), (-0.7, 0.5), (-3, 4)
        if random.random() < 0.5:
            actuator.set_to_position(kp=8, kv=0.2)


def _add_geom(spec, body, random):
    kind = [GEOM.mjGEOM_SPHERE, GEOM.mjGEOM_CAPSULE, GEOM.mjGEOM_CAPSULE, GEOM.mjGEOM_BOX][random.integers(4)]
    is_box = kind == GEOM.mjGEOM_BOX
    geom = body.add_geom(
        name=f"geom {len(spec.geoms)}",
        type=kind,
        size=random.uniform(0.06, 0.12, 3),
        pos=random.uniform(-0.1, 0.1, 3),
        quat=_quaternion(random),
        mass=random.uniform(0.5, 2),
        contype=_CORNERED if is_box else _ROUND,
        conaffinity=0 if is_box else _ROUND,
        condim=int(random.choice([1, 3, 3])),
        priority=random.integers(2),
    )
    geom.friction[0], geom.solref[0], geom.solimp[0] = random.uniform([0.3, 0.02, 0.8], [1.2, 0.04, 0.93])


def random_spec(seed):
    """Two free trees, one that hangs from the world, a ball and a wall, all crowded over a sloping floor."""
    random, spec = np.random.default_rng(seed), mujoco.MjSpec()
    spec.compiler.degree, spec.option.timestep, spec.option.gravity = False, 0.005, (0.5, -0.3, -9)
    spec.option.disableflags = mujoco.mjtDisableBit.mjDSBL_EULERDAMP | mujoco.mjtDisableBit.mjDSBL_WARMSTART
    world = spec.worldbody
    world.add_geom(name="floor", type=GEOM.mjGEOM_PLANE, size=(0, 0, 1), quat=(1, 0.03, -0.04, 0.2), conaffinity=7)
    wall = {"pos": (-0.5, 0, 0), "quat": _quaternion(random), "contype": _BALL, "conaffinity": 0}
    world.add_geom(name="wall", type=GEOM.mjGEOM_BOX, size=(0.3, 0.2, 0.25), **wall)
    for tree in range(3):
        bodies = [world.add_body(name=f"tree {tree}", pos=(0.25 * tree, 0.1 * tree, 0.35), quat=_quaternion(random))]
        bodies[0].add_freejoint() if tree != 1 else _add_joint(spec, bodies[0], random)
        for _ in range(random.integers(2, 5)):
            parent = bodies[random.integers(len(bodies))]
            bodies.append(parent.add_body(pos=random.uniform(-0.2, 0.2, 3), quat=_quaternion(random)))
            for _ in range(random.integers(3)):
                _add_joint(spec, bodies[-1], random)
        for body in bodies:
            _add_geom(spec, body, random)
    ball = world.add_body(name="ball", pos=(-0.45, 0, 0.42))
    ball.add_joint(type=JOINT.mjJNT_FREE, damping=0.01)
    ball.add_geom(name="ball", size=0.12, mass=0.5, conaffinity=_ROUND | _BALL)
    spec.add_exclude(bodyname1="tree 0", bodyname2="tree 1")
    spec.add_pair(geomname1="ball", geomname2="wall", condim=3, friction=(0.4, 0.4, 0, 0, 0), solref=(0.03, 0.5))
    floor, first, last = (KIND.mjOBJ_GEOM, "floor"), (KIND.mjOBJ_XBODY, "tree 0"), (KIND.mjOBJ_XBODY, "tree 2")
    for index, parts in enumerate([(first, floor), (floor, last), (last, first), ((KIND.mjOBJ_BODY, "ball"), floor)]):
        sense_contacts(spec, f"count {index}", *parts, COUNT)
        sense_contacts(spec, f"force {index}", *parts, NET_FORCE)
    return spec


@functools.cache
def model_named(name):
    """A random scene by its seed, or a shipped task's."""
    if isinstance(name, int):
        return random_spec(name).compile()
    settings = {"soccer": {"team_size": 2}, "sumo": {"safety": {"measured": True}}, "walk": {"body": "full"}}
    return arena.make(name, "native", **settings.get(name, {})).scene.model


@functools.cache
def simulated(name):
    """States in which the bodies have fallen onto the floor and each other, each with MuJoCo's forward dynamics."""
    model, random, states = model_named(name).__copy__(), np.random.default_rng(0), []
    model.opt.iterations, model.opt.ls_iterations, model.opt.tolerance = 100, 50, 1e-10
    for world in range(WORLDS):
        data = mujoco.MjData(model)
        if isinstance(name, str):
            for place, start in enumerate(model.jnt_qposadr[model.jnt_type == JOINT.mjJNT_FREE]):
                data.qpos[start : start + 3] = 1.5 + 0.45 * place, *random.uniform([-0.1, 0.85], [0.1, 0.95])
        data.qvel, data.ctrl = random.normal(size=model.nv) / 2, random.uniform(-1, 1, model.nu)
        mujoco.mj_step(model, data, nstep=20 + 12 * world)
        data.qpos, data.qvel = data.qpos.astype(np.float32), data.qvel.astype(np.float32)
        mujoco.mj_forward(model, data)
        states.append(data)
    return states


def field(name, attribute):
    """One of `MjData`'s arrays, with the worlds last."""
    return np.stack([getattr(data, attribute) for data in simulated(name)], axis=-1).astype(np.float32)
