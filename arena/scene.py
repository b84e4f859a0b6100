"""Players on a floor, compiled into one MuJoCo model."""

import itertools
from collections.abc import Callable, Sequence

import mujoco
import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from arena import scenery
from arena.body import FEET, ROOT, HumanoidSpec
from arena.settings import Settings

FLOOR_BIT = 1
# A contact sensor's data, reduction and slots.
_COUNT = (1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1)
NET_FORCE = (1 << mujoco.mjtConDataField.mjCONDATA_FORCE.value, 3, 1)
_LEAST_RATE = 60  # Hz


class PhysicsSettings(Settings):
    control_rate: PositiveFloat = 30.0
    """Control steps per second."""
    substeps: PositiveInt = 5
    """Physics steps in each control step."""
    friction: PositiveFloat = 1.0
    contact_time: PositiveFloat = 0.0134
    """Seconds over which a contact undoes penetration. MuJoCo raises it to two physics steps if it is less."""
    solver_iterations: PositiveInt = 10
    max_contacts: NonNegativeInt = 8
    """Contact slots for each player on `mjx`, and a quarter of those on `warp`. 0 lifts the cap of `mjx`."""

    @model_validator(mode="after")
    def _check_rate(self) -> "PhysicsSettings":
        if self.control_rate * self.substeps < _LEAST_RATE:
            raise ValueError(f"control_rate times substeps must be at least {_LEAST_RATE}, or the joints are unstable")
        return self


class Scene:
    """The model, and where each player is in it.

    Players come first in `qpos`, `qvel` and `ctrl`, one after another, and all in the same order.
    """

    def __init__(
        self,
        body: HumanoidSpec,
        teams: Sequence[int],
        physics: PhysicsSettings,
        decorate: Callable[[mujoco.MjSpec], None] = lambda spec: None,
    ) -> None:
        self.body, self.physics, self.num_players = body, physics, len(teams)
        self.spec = _floor(physics)
        for player, team in enumerate(teams):
            humanoid = body.build()
            _dress(humanoid, player, team, self.num_players, physics)
            self.spec.attach(humanoid, prefix=f"{player}/", frame=self.spec.worldbody.add_frame())
        self._add_contact_sensors()
        decorate(self.spec)
        self.model = self.spec.compile()
        self.stance = np.array([axis.stance for axis in body.axes], np.float32)

    def resting_heights(self, poses: np.ndarray) -> np.ndarray:
        """For each row of joint angles, the upright root's height at which the body just touches the floor."""
        model = self.body.build().compile()
        data = mujoco.MjData(model)
        half_length = np.where(model.geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE, model.geom_size[:, 1], 0)
        heights = []
        for pose in poses:
            data.qpos[7:] = pose
            mujoco.mj_kinematics(model, data)
            lowest = data.geom_xpos[:, 2] - np.abs(data.geom_xmat[:, 8]) * half_length - model.geom_size[:, 0]
            heights.append(-lowest.min())
        return np.array(heights, np.float32)

    def _add_contact_sensors(self) -> None:
        kind = mujoco.mjtObj
        floor = (kind.mjOBJ_GEOM, "floor")
        subtrees = [(kind.mjOBJ_XBODY, f"{player}/{ROOT}") for player in range(self.num_players)]
        for player, subtree in enumerate(subtrees):
            sense_contacts(self.spec, f"{player}/floor", subtree, floor)
            for foot in FEET:
                sense_contacts(self.spec, f"{player}/{foot}", (kind.mjOBJ_BODY, f"{player}/{foot}"), floor)
        for a, b in itertools.combinations(range(self.num_players), 2):
            sense_contacts(self.spec, f"{a}/{b}", subtrees[a], subtrees[b])


def sense_contacts(
    spec: mujoco.MjSpec,
    name: str,
    one: tuple[mujoco.mjtObj, str],
    other: tuple[mujoco.mjtObj, str],
    reading: tuple[int, int, int] = _COUNT,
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
    # With so long a step, a warm start costs more than it saves. Without one, a state is only qpos and qvel.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_WARMSTART
    spec.option.iterations = physics.solver_iterations
    spec.option.ls_iterations = 10
    spec.option.tolerance = 1e-4
    floor = spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    scenery.light(spec)
    scenery.tile(spec, floor)
    floor.contype, floor.conaffinity = FLOOR_BIT, 0
    set_surface(floor, physics)
    return spec


def _dress(humanoid: mujoco.MjSpec, player: int, team: int, num_players: int, physics: PhysicsSettings) -> None:
    """Colours a body, and lets it collide with the floor, with other players, and leg against leg."""
    rest_bit, left_leg_bit = 2 << 2 * player, 4 << 2 * player
    others = ((2 << 2 * num_players) - 1) & ~(rest_bit | left_leg_bit)
    for geom in humanoid.geoms:
        side, _, part = geom.parent.name.partition("_")
        leg = side if part in ("thigh", "shin", "foot") else None
        geom.contype = left_leg_bit if leg == "left" else rest_bit
        geom.conaffinity = others | (left_leg_bit if leg == "right" else 0)
        geom.rgba = scenery.colour(team, geom.parent.name)
        set_surface(geom, physics)


def set_surface(geom: mujoco.MjsGeom, physics: PhysicsSettings) -> None:
    geom.friction[0] = physics.friction
    geom.solref = (physics.contact_time, 0.6)
    # Harder than MuJoCo's default, under which a light foot sinks beneath a heavy body.
    geom.solimp[:3] = (0.95, 0.99, 0.005)
