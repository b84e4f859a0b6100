"""What networks are made of."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


def dense(name: str, width: int, scale: float = 1.0) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.variance_scaling(2 * scale**2, "fan_in", "uniform"), name=name)


def elu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """As `nn.elu`, whose `expm1` costs a CPU more than `exp` does."""
    return jnp.where(x > 0, x, jnp.exp(jnp.where(x > 0, 0.0, x)) - 1)
