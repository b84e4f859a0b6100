"""A ball: its place in a scene, and its part of the scene's state, from NumPy's arrays or JAX's."""

from typing import NamedTuple

import mujoco
from jaxtyping import Float
from pydantic import Field

from arena import scene
from arena.arrays import Array
from arena.settings import Settings

_NAME = "ball"
_DRAG = 0.4  # of a ball's spin, per second


class BallSettings(Settings):
    radius: float = Field(default=0.15, ge=0.05, le=0.5)
    mass: float = Field(default=0.45, ge=0.05, le=100)


class Ball(NamedTuple):
    position: Float[Array, " 3"]
    velocity: Float[Array, " 3"]

    @classmethod
    def read(cls, model: mujoco.MjModel, qpos: Array, qvel: Array) -> "Ball":
        joint = model.joint(_NAME)
        return cls(qpos[joint.qposadr[0] :][:3], qvel[joint.dofadr[0] :][:3])


def add_ball(spec: mujoco.MjSpec, ball: BallSettings, physics: scene.PhysicsSettings) -> None:
    """At rest at the centre. It collides with the floor and with every player."""
    body = spec.worldbody.add_body(name=_NAME, pos=(0, 0, ball.radius))
    # Damping stands in for rolling friction, which would give its contacts twice the rows.
    damping = _DRAG * ball.mass * ball.radius**2
    body.add_joint(name=_NAME, type=mujoco.mjtJoint.mjJNT_FREE, damping=damping)
    geom = body.add_geom(name=_NAME, size=(ball.radius, 0, 0), mass=ball.mass, rgba=(0.98, 0.85, 0.25, 1))
    geom.contype = geom.conaffinity = scene.FLOOR_BIT
    scene.set_surface(geom, physics)
