"""Multi-layer perceptrons, and the left-right symmetry that their weights can be held to."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from arena.protocol import Mirror

Params = dict[str, Any]


class MLP(nn.Module):
    hidden: Sequence[int]
    outputs: int
    output_scale: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for index, width in enumerate(self.hidden):
            x = elu(_dense(index, width, scale=1.0)(x))
        return _dense(len(self.hidden), self.outputs, self.output_scale)(x)


def elu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """As `nn.elu`, whose `expm1` costs a CPU more than `exp` does."""
    return jnp.where(x > 0, x, jnp.exp(jnp.where(x > 0, 0.0, x)) - 1)


def layer_name(index: int) -> str:
    return f"layer_{index}"


def _dense(index: int, width: int, scale: float) -> nn.Dense:
    init = nn.initializers.variance_scaling(2 * scale**2, "fan_in", "uniform")
    return nn.Dense(width, kernel_init=init, name=layer_name(index))


def symmetrise(layers: Params, inputs: Mirror, outputs: Mirror) -> Params:
    """The nearest weights for which mirrored inputs give mirrored outputs.

    Hidden units are paired first with last. Applied to the gradient of symmetric weights, this gives the
    gradient of the batch and its mirror image together, without the cost of the second batch.
    """
    result = {}
    for index in range(len(layers)):
        layer = layers[layer_name(index)]
        before = inputs if index == 0 else _reverse
        after = outputs if index == len(layers) - 1 else _reverse
        result[layer_name(index)] = {
            "kernel": (layer["kernel"] + after(before(layer["kernel"].T).T)) / 2,
            "bias": (layer["bias"] + after(layer["bias"])) / 2,
        }
    return result


def _reverse(x: Array) -> Array:
    return jnp.flip(x, axis=-1)
