"""The dense layer and the activation function that the networks use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def dense(name: str, width: int, scale: float = 1.0) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.variance_scaling(2 * scale**2, "fan_in", "uniform"), name=name)


@jax.custom_jvp
def elu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The same function as `nn.elu`. It avoids `expm1` and `where`, which are several times slower on a CPU."""
    return jnp.maximum(x, 0.0) + (jnp.exp(jnp.minimum(x, 0.0)) - 1)


@elu.defjvp
def _elu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The slope comes from the output. JAX's own derivative branches on each entry, which takes a CPU far longer."""
    y = elu(*primals)
    return y, (jnp.minimum(y, 0.0) + 1) * tangents[0]
