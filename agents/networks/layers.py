"""The dense layer and the activation function that the networks use."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


def dense(name: str, width: int, scale: float = 1.0) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.variance_scaling(2 * scale**2, "fan_in", "uniform"), name=name)


def elu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The same function as `nn.elu`. It uses `exp`, because `expm1` is slower on a CPU."""
    return jnp.where(x > 0, x, jnp.exp(jnp.where(x > 0, 0.0, x)) - 1)
