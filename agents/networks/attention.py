"""Cross-attention as in the Perceiver (Jaegle et al., 2021). One latent vector attends to a set of any size."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from agents.networks.layers import dense, elu
from arena.mdp.protocol import Observation

HEADS = 4
ABSENT = -1e9
"""The attention score of a masked entity."""


class Entities(NamedTuple):
    """A row of features for each thing that a player sees, and a mask of the rows that are in use."""

    values: Float[Array, "*batch entities features"]
    mask: Bool[Array, "*batch entities"]

    @classmethod
    def of(cls, obs: Observation) -> "Entities | None":
        return cls(obs["entities"], obs["mask"]) if "entities" in obs else None


class Attention(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"], entities: Entities) -> Float[Array, "*batch width"]:
        def heads(name: str, inputs: Array) -> Array:
            return dense(name, self.width)(inputs).reshape(*inputs.shape[:-1], HEADS, -1)

        present = entities.mask[..., None]
        latent = elu(dense("latent", self.width)(x))
        tokens = elu(dense("token", self.width)(jnp.where(present, entities.values, 0.0)))
        # Written as products and sums, these crash XLA's CPU backend when they are vmapped over opponents (JAX 0.10).
        scores = jnp.einsum("...hc,...ehc->...eh", heads("query", latent), heads("key", tokens))
        weights = jax.nn.softmax(jnp.where(present, scores / math.sqrt(self.width // HEADS), ABSENT), axis=-2)
        return jnp.einsum("...eh,...ehc->...hc", weights, heads("value", tokens)).reshape(*x.shape[:-1], self.width)
