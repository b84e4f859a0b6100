"""Distributions over actions."""

import math

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

PerSample = Float[Array, "*batch"]

_LOG_SQRT_TAU = math.log(math.tau) / 2


class Gaussian(struct.PyTreeNode):
    """A diagonal Gaussian. Tasks clip actions to [-1, 1], but the learner sees them unclipped."""

    mean: Float[Array, "*batch actions"]
    log_std: Float[Array, "*batch actions"]

    def mode(self) -> Float[Array, "*batch actions"]:
        return self.mean

    def sample(self, key: Array) -> Float[Array, "*batch actions"]:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def log_prob(self, action: Float[Array, "*batch actions"]) -> PerSample:
        standardised = (action - self.mean) * jnp.exp(-self.log_std)
        return -jnp.sum(standardised**2 / 2 + self.log_std + _LOG_SQRT_TAU, axis=-1)

    def entropy(self) -> PerSample:
        return jnp.sum(self.log_std + _LOG_SQRT_TAU + 0.5, axis=-1)

    def overshoot(self) -> PerSample:
        """The squared distance by which the mean lies outside [-1, 1], where clipping would hide the gradient."""
        return jnp.sum(jnp.maximum(jnp.abs(self.mean) - 1.0, 0.0) ** 2, axis=-1)

    def saturation(self, action: Float[Array, "*batch actions"]) -> PerSample:
        """The share of an action's axes that the task clips."""
        return jnp.mean(jnp.abs(action) >= 1.0, axis=-1, dtype=jnp.float32)


class Categorical(struct.PyTreeNode):
    logits: Float[Array, "*batch actions"]

    def mode(self) -> Int[Array, "*batch"]:
        return jnp.argmax(self.logits, axis=-1)

    def sample(self, key: Array) -> Int[Array, "*batch"]:
        return jax.random.categorical(key, self.logits)

    def log_prob(self, action: Int[Array, "*batch"]) -> PerSample:
        return jnp.take_along_axis(jax.nn.log_softmax(self.logits), action[..., None], axis=-1)[..., 0]

    def entropy(self) -> PerSample:
        return -jnp.sum(jax.nn.softmax(self.logits) * jax.nn.log_softmax(self.logits), axis=-1)

    def overshoot(self) -> PerSample:
        return jnp.zeros(self.logits.shape[:-1])

    def saturation(self, action: Int[Array, "*batch"]) -> PerSample:
        return jnp.zeros(action.shape)


Distribution = Gaussian | Categorical
