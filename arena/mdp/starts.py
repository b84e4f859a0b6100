"""The starts that suit any humanoid task. Each draws an episode's first physical state from a random key."""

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

Gap = Annotated[float, pydantic.Field(ge=1.2)]  # metres. The arms of two players that start any closer overlap.


def centre(task: "HumanoidTask", key: Array, *, radius: Annotated[float, pydantic.Field(ge=0.6)] = 0.7) -> Physics:
    """Starts a player at the centre, facing in a random direction.

    Several players stand around it, `radius` metres away, and face inward.
    """
    yaw_key, pose_key = jax.random.split(key)
    count = task.num_players
    yaw = 2 * jnp.pi * (jax.random.uniform(yaw_key) + jnp.arange(count, dtype=jnp.float32) / count)
    return task.stand_at(pose_key, -radius * (count > 1) * frames.unit(yaw), yaw)


STARTS: Terms[Array, Physics] = Terms("start", "start_", {"centre": centre})
