"""The ball: how it is added to a scene, and how its state is read from NumPy's arrays or JAX's."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

import mujoco
import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field

from arena.scene import scene, scenery
from arena.utils.arrays import Array
from arena.utils.settings import Settings

if TYPE_CHECKING:
    from arena.engines import Physics

_NAME = "ball"
_DRAG = 0.4  # per second. The ball's damping is this times its mass and its squared radius.
_WALL_BIT = 1 << 30
_WALL_DEPTH = 2.0  # metres, so that no ball passes through
_WALL_HEIGHT = 20.0  # metres, so that no ball flies over
_BOUNCE = (0.03, 0.3)  # a wall's `solref`
_UNSEEN = 3  # a geom group that is not drawn


class BallSettings(Settings):
    radius: float = Field(default=0.15, ge=0.05, le=0.5)
    """The ball's radius, in metres."""
    mass: float = Field(default=0.45, ge=0.05, le=100)
    """The ball's mass, in kilograms."""


class Ball(NamedTuple):
    position: Float[Array, " 3"]
    velocity: Float[Array, " 3"]

    @classmethod
    def read(cls, model: mujoco.MjModel, qpos: Array, qvel: Array) -> "Ball":
        joint = model.joint(_NAME)
        return cls(qpos[joint.qposadr[0] :][:3], qvel[joint.dofadr[0] :][:3])


def has_ball(model: mujoco.MjModel) -> bool:
    return mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, _NAME) >= 0


def place_ball(model: mujoco.MjModel, physics: "Physics", xy: Float[Array, " 2"], velocity: Array = 0.0) -> "Physics":
    """Puts the ball on the floor at `xy`, with a horizontal `velocity` and without spin."""
    joint = model.joint(_NAME)
    place = joint.qposadr[0]
    speed = joint.dofadr[0]
    qpos = physics.qpos.at[place : place + 2].set(xy).at[place + 2].set(float(model.qpos0[place + 2]))
    return physics.replace(
        qpos=qpos, qvel=physics.qvel.at[speed : speed + 6].set(0.0).at[speed : speed + 2].set(velocity)
    )


def touching_ball(model: mujoco.MjModel, players: int, sensors: Array) -> Bool[Array, " players"]:
    return sensors[np.array([model.sensor(f"{player}/{_NAME}").adr[0] for player in range(players)])] > 0


def add_ball(spec: mujoco.MjSpec, ball: BallSettings, physics: scene.PhysicsSettings, players: int = 1) -> None:
    """Adds a ball at rest at the origin. It collides with the floor, with walls and with every player."""
    body = spec.worldbody.add_body(name=_NAME, pos=(0, 0, ball.radius))
    # Damping replaces rolling friction, which would double the number of constraint rows of the ball's contacts.
    damping = _DRAG * ball.mass * ball.radius**2
    body.add_joint(name=_NAME, type=mujoco.mjtJoint.mjJNT_FREE, damping=damping)
    geom = body.add_geom(name=_NAME, size=(ball.radius, 0, 0), mass=ball.mass, rgba=(0.98, 0.85, 0.25, 1))
    geom.contype = scene.FLOOR_BIT | _WALL_BIT
    geom.conaffinity = scene.FLOOR_BIT
    scene.set_surface(geom, physics)
    for player, tree in enumerate(scene.player_trees(spec, players)):
        scene.sense_contacts(spec, f"{player}/{_NAME}", tree, (mujoco.mjtObj.mjOBJ_GEOM, _NAME))


def add_walls(spec: mujoco.MjSpec, line: float, width: float, goal_width: float, goal_height: float) -> None:
    """Adds walls around a pitch, with a gap for each goal.

    They stop only the ball, so a player can always get behind it.
    """
    side = width / 2
    post = goal_width / 2
    far = line + _WALL_DEPTH
    boxes = [
        ((-far, side, 0), (far, side + _WALL_DEPTH, _WALL_HEIGHT)),
        ((line, post, 0), (far, side, _WALL_HEIGHT)),
        ((line, -side, 0), (far, -post, _WALL_HEIGHT)),
        ((line, -post, goal_height), (far, post, _WALL_HEIGHT)),
    ]
    for (low, high), turn in itertools.product(np.array(boxes), ((1, 1, 1), (-1, -1, 1))):
        wall = spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, pos=(low + high) / 2 * turn, size=(high - low) / 2
        )
        wall.contype = 0
        wall.conaffinity = _WALL_BIT
        wall.group = _UNSEEN
        wall.priority = 1
        wall.condim = 1
        wall.solref = _BOUNCE
    for turn in (1, -1):
        corners = [(-line, post), (-line, side), (line, side), (line, post)]
        scenery.rail(spec, [(turn * x, turn * y, 0.15) for x, y in corners])
