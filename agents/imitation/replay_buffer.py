"""A circular buffer of past samples. Every device holds the same copy."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int


class ReplayBuffer(struct.PyTreeNode):
    rows: Float[Array, "size features"]
    cursor: Int[Array, ""]
    filled: Int[Array, ""]

    @classmethod
    def create(cls, size: int, features: int) -> "ReplayBuffer":
        return cls(jnp.zeros((size, features), jnp.float32), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))

    def add(self, samples: Float[Array, "samples features"], most: int, axis_name: str | None = None) -> "ReplayBuffer":
        """Overwrites the oldest rows with at most `most` samples, which are taken from each device in turn."""
        samples = samples[:most]
        size = len(self.rows)
        if axis_name is not None:
            samples = jax.lax.all_gather(samples, axis_name, axis=1).reshape(-1, samples.shape[1])[:most]
        rows = self.rows.at[(self.cursor + jnp.arange(len(samples))) % size].set(samples)
        return ReplayBuffer(rows, (self.cursor + len(samples)) % size, jnp.minimum(self.filled + len(samples), size))

    def draw(self, key: Array, count: int) -> Float[Array, "count features"]:
        return self.rows[jax.random.randint(key, (count,), 0, self.filled)]
