"""Ways for an episode to begin. Each is a function of the task and a random key."""

from typing import TYPE_CHECKING, Annotated

import jax
import jax.numpy as jnp
import pydantic
from jaxtyping import Array

from arena.engines import Physics
from arena.mdp.terms import Terms
from arena.utils import frames

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask

_ELBOW_ROOM = 0.7  # metres from the centre, for each of several players
Gap = Annotated[float, pydantic.Field(ge=1.2)]  # any closer, and the stances' arms overlap


def centre(task: "HumanoidTask", key: Array) -> Physics:
    """At the centre, facing any way. Several players stand around it, facing in."""
    yaw_key, pose_key = jax.random.split(key)
    count = task.num_players
    yaw = 2 * jnp.pi * (jax.random.uniform(yaw_key) + jnp.arange(count, dtype=jnp.float32) / count)
    return task.stand_at(pose_key, -_ELBOW_ROOM * (count > 1) * frames.unit(yaw), yaw)


STARTS: Terms[Array, Physics] = Terms("start", "start_", {"centre": centre})
