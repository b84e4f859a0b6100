"""A ball: its place in a scene, and its part of the scene's state, from NumPy's arrays or JAX's."""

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
_DRAG = 0.4  # of a ball's spin, per second
_WALL_BIT = 1 << 30
_WALL_DEPTH, _WALL_HEIGHT = 2.0, 20.0  # metres, which no ball gets through or over
_BOUNCE = (0.03, 0.3)  # a wall's `solref`
_UNSEEN = 3  # a group of geoms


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
    """On the floor, without spin."""
    joint = model.joint(_NAME)
    place, speed = joint.qposadr[0], joint.dofadr[0]
    qpos = physics.qpos.at[place : place + 2].set(xy).at[place + 2].set(float(model.qpos0[place + 2]))
    return physics.replace(
        qpos=qpos, qvel=physics.qvel.at[speed : speed + 6].set(0.0).at[speed : speed + 2].set(velocity)
    )


def touching_ball(model: mujoco.MjModel, players: int, sensors: Array) -> Bool[Array, " players"]:
    return sensors[np.array([model.sensor(f"{player}/{_NAME}").adr[0] for player in range(players)])] > 0


def add_ball(spec: mujoco.MjSpec, ball: BallSettings, physics: scene.PhysicsSettings, players: int = 1) -> None:
    """At rest at the centre. It collides with the floor, with walls and with every player."""
    body = spec.worldbody.add_body(name=_NAME, pos=(0, 0, ball.radius))
    # Damping stands in for rolling friction, which would give its contacts twice the rows.
    damping = _DRAG * ball.mass * ball.radius**2
    body.add_joint(name=_NAME, type=mujoco.mjtJoint.mjJNT_FREE, damping=damping)
    geom = body.add_geom(name=_NAME, size=(ball.radius, 0, 0), mass=ball.mass, rgba=(0.98, 0.85, 0.25, 1))
    geom.contype, geom.conaffinity = scene.FLOOR_BIT | _WALL_BIT, scene.FLOOR_BIT
    scene.set_surface(geom, physics)
    for player, tree in enumerate(scene.player_trees(spec, players)):
        scene.sense_contacts(spec, f"{player}/{_NAME}", tree, (mujoco.mjtObj.mjOBJ_GEOM, _NAME))


def add_walls(spec: mujoco.MjSpec, line: float, width: float, goal_width: float, goal_height: float) -> None:
    """Around a pitch, with a gap for each goal. They stop only the ball, so a player can get behind it anywhere."""
    side, post, far = width / 2, goal_width / 2, line + _WALL_DEPTH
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
        wall.contype, wall.conaffinity, wall.group = 0, _WALL_BIT, _UNSEEN
        wall.priority, wall.condim, wall.solref = 1, 1, _BOUNCE
    for turn in (1, -1):
        corners = [(-line, post), (-line, side), (line, side), (line, post)]
        scenery.rail(spec, [(turn * x, turn * y, 0.15) for x, y in corners])
