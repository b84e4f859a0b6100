"""Players that need no training.

Each has its name as a static field, without which `jax.jit` could mistake one for the other.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from arena.mdp.protocol import Observation, Spaces


class Still(struct.PyTreeNode):
    """Always plays action zero, with which a humanoid holds its stance."""

    name: str = struct.field(pytree_node=False, default="still", repr=False)

    def act(self, obs: Observation, spaces: Spaces, key: Array) -> Array:
        batch = obs["state"].shape[:-1]
        return jnp.zeros(batch, jnp.int32) if spaces.discrete else jnp.zeros((*batch, len(spaces.actions)))


class Random(struct.PyTreeNode):
    """Draws a uniformly random action on every step."""

    name: str = struct.field(pytree_node=False, default="random", repr=False)

    def act(self, obs: Observation, spaces: Spaces, key: Array) -> Array:
        batch = obs["state"].shape[:-1]
        if spaces.discrete:
            return jax.random.randint(key, batch, 0, len(spaces.actions))
        return jax.random.uniform(key, (*batch, len(spaces.actions)), minval=-1.0, maxval=1.0)
