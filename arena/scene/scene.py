"""Compiles the players and a floor into one MuJoCo model."""

import itertools
from collections.abc import Callable
from typing import Literal

import mujoco
import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from arena.bodies.joint_layout import JointLayout
from arena.bodies.robot_model import SELF, SOLID
from arena.scene import scenery
from arena.utils.settings import Settings

FLOOR_BIT = 1
# These are the `intprm` of contact sensors: the data to report, the reduction and the number of slots.
COUNT = (1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1)
NET_FORCE = (1 << mujoco.mjtConDataField.mjCONDATA_FORCE.value, 3, 1)
_SPARE_CONTACTS = 4
_LEAST_RATE = 60  # Hz


class PhysicsSettings(Settings):
    """The setting `physics` of a humanoid task: its time step, its contacts and its solver."""

    control_rate: PositiveFloat = 30.0
    """The number of control steps per second."""
    substeps: PositiveInt = 5
    """The number of physics steps in each control step."""
    friction: PositiveFloat = 1.0
    """The coefficient of sliding friction of every surface."""
    contact_time: PositiveFloat = 0.0134
    """The time constant of contacts (MuJoCo's `solref`), in seconds. MuJoCo raises it to at least two physics steps."""
    solver_iterations: PositiveInt = 10
    """The most iterations of the solver in each physics step. `simd` runs four times as many of its own."""
    max_contacts: NonNegativeInt = 8
    """The most contacts for each player. `warp` has four times as many. 0 means no cap on `mjx`, and 32 on `simd`."""
    solver: Literal["newton", "cg"] = "newton"
    """MuJoCo's constraint solver: Newton's method or conjugate gradients. `simd` can't run `cg`."""
    jacobian: Literal["auto", "dense", "sparse"] = "auto"
    """How `native`, `mjx` and `warp` store their matrices. It changes their speed, and results only by rounding."""
    graph_mode: Literal["auto", "warp", "warp_staged", "warp_staged_ex", "none"] = "auto"
    """How `warp` captures CUDA graphs, as in Warp's `JaxCallableGraphMode`. It changes only that engine's speed."""

    @model_validator(mode="after")
    def _check_rate(self) -> "PhysicsSettings":
        if self.control_rate * self.substeps < _LEAST_RATE:
            raise ValueError(f"control_rate times substeps must be at least {_LEAST_RATE}, or the joints are unstable")
        return self


class Scene:
    """The compiled MuJoCo model, with the layout of its players' joints."""

    def __init__(
        self,
        joint_layout: JointLayout,
        physics: PhysicsSettings,
        decorate: Callable[[mujoco.MjSpec], None] = lambda spec: None,
    ) -> None:
        joint_layout.check_rate(physics.control_rate * physics.substeps)
        self.joint_layout = joint_layout
        self.physics = physics
        self.num_players = len(joint_layout.teams)
        self.spec = _floor(physics)
        for player, (team, robot_model) in enumerate(zip(joint_layout.teams, joint_layout.robot_models, strict=True)):
            _dress(body := robot_model.spec.copy(), player, team, self.num_players, physics)
            self.spec.attach(body, prefix=f"{player}/", frame=self.spec.worldbody.add_frame())
        self._add_contact_sensors()
        decorate(self.spec)
        self.model = self.spec.compile()
        self.stance = joint_layout.table("stance")[0]
        """The joint angles of the first player's stance, in radians."""

    def contact_slots(self, each: int) -> int:
        """Returns the total number of contact slots, given `each` for one player.

        A robot gets at least enough to stand on the corners of its feet, and four more.
        """
        needs = [robot_model.foot_contacts + _SPARE_CONTACTS for robot_model in self.joint_layout.robot_models]
        return int(np.maximum(each, needs * self.joint_layout.is_robot).sum())

    def _add_contact_sensors(self) -> None:
        floor = (mujoco.mjtObj.mjOBJ_GEOM, "floor")
        trees = player_trees(self.spec, self.num_players)
        for player, (tree, robot_model) in enumerate(zip(trees, self.joint_layout.robot_models, strict=True)):
            sense_contacts(self.spec, f"{player}/floor", tree, floor)
            for foot in robot_model.feet:
                sense_contacts(self.spec, f"{player}/{foot.sensor}", (foot.kind, f"{player}/{foot.name}"), floor)
        for a, b in itertools.combinations(range(self.num_players), 2):
            sense_contacts(self.spec, f"{a}/{b}", trees[a], trees[b])


def player_trees(spec: mujoco.MjSpec, players: int) -> list[tuple[mujoco.mjtObj, str]]:
    """Returns the object type and name by which a sensor refers to each player's whole body."""
    return [(mujoco.mjtObj.mjOBJ_XBODY, root.name) for root in spec.worldbody.bodies[:players]]


def sense_contacts(
    spec: mujoco.MjSpec,
    name: str,
    one: tuple[mujoco.mjtObj, str],
    other: tuple[mujoco.mjtObj, str],
    reading: tuple[int, int, int] = COUNT,
) -> None:
    spec.add_sensor(
        name=name,
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=one[0],
        objname=one[1],
        reftype=other[0],
        refname=other[1],
        intprm=reading,
    )


def _floor(physics: PhysicsSettings) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.timestep = 1 / (physics.control_rate * physics.substeps)
    # See DAMPER_LAG. Implicit damping also has MJX factorise two matrices at once, which deadlocks XLA on two cores.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
    # At this time step a warm start costs more than it saves. Without it, the state is only qpos and qvel.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_WARMSTART
    spec.option.solver = getattr(mujoco.mjtSolver, f"mjSOL_{physics.solver.upper()}")
    spec.option.jacobian = getattr(mujoco.mjtJacobian, f"mjJAC_{physics.jacobian.upper()}")
    spec.option.iterations = physics.solver_iterations
    spec.option.ls_iterations = 10
    spec.option.tolerance = 1e-4
    floor = spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    scenery.light(spec)
    scenery.tile(spec, floor)
    floor.contype = FLOOR_BIT
    floor.conaffinity = 0
    set_surface(floor, physics)
    return spec


def _dress(body: mujoco.MjSpec, player: int, team: int, num_players: int, physics: PhysicsSettings) -> None:
    """Colours a robot for its team, and shifts its two collision bits to the player's own.

    It then collides with the floor and with every other player.
    """
    shift = 1 + 2 * player
    others = ((2 << 2 * num_players) - 1) & ~((SOLID | SELF) << shift)
    for geom in body.geoms:
        geom.rgba = scenery.colour(team, geom.parent.name)
        if geom.contype:
            geom.contype = geom.contype << shift
            geom.conaffinity = geom.conaffinity << shift | others
            set_surface(geom, physics)
    for pair in body.pairs:
        pair.friction[:2] = physics.friction


def set_surface(geom: mujoco.MjsGeom, physics: PhysicsSettings) -> None:
    geom.friction[0] = physics.friction
    geom.solref = (physics.contact_time, 0.6)
    # This is harder than MuJoCo's default, with which a light foot under a heavy body sinks into the floor.
    geom.solimp[:3] = (0.95, 0.99, 0.005)
