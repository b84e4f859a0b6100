"""Multi-layer perceptrons, and the left-right symmetry that their weights can be held to."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from agents.networks.attention import Attention, Entities
from agents.networks.layers import dense, elu
from arena.mdp.protocol import Mirror
from arena.utils.errors import DohyoError

Params = dict[str, Any]
ATTENTION = "attention"
_Reflection = Callable[[Array], Array]


class MLP(nn.Module):
    hidden: Sequence[int]
    outputs: int
    output_scale: float = 1.0
    attention: int = 0
    """The width of what it gathers from the entities, and reads after its inputs. At 0 it ignores them."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch inputs"], entities: Entities | None = None
    ) -> Float[Array, "*batch outputs"]:
        if self.attention:
            if entities is None:
                raise DohyoError("A network with attention needs entities. Set agent.attention=0, or show it some.")
            x = jnp.concatenate([x, Attention(self.attention, name=ATTENTION)(x, entities)], axis=-1)
        for index, width in enumerate(self.hidden):
            x = elu(dense(layer_name(index), width)(x))
        return dense(layer_name(len(self.hidden)), self.outputs, self.output_scale)(x)


def layer_name(index: int) -> str:
    return f"layer_{index}"


def depth(layers: Params) -> int:
    return len(layers) - (ATTENTION in layers)


def symmetrise(layers: Params, inputs: Mirror, outputs: Mirror, entities: Mirror | None = None) -> Params:
    """The nearest weights for which mirrored inputs give mirrored outputs.

    Hidden units are paired first with last, and so are attention's heads. Applied to the gradient of symmetric
    weights, this gives the gradient of the batch and its mirror image together, without the cost of the second batch.
    """

    def inputs_and_gathered(x: Array) -> Array:
        own, gathered = jnp.split(x, [len(inputs.order)], axis=-1)
        return jnp.concatenate([inputs(own), _reverse(gathered)], axis=-1)

    between: list[_Reflection] = [inputs_and_gathered, *[_reverse] * (depth(layers) - 1), outputs]
    result = {layer_name(i): _balance(layers[layer_name(i)], *between[i : i + 2]) for i in range(depth(layers))}
    if ATTENTION in layers:
        reads = {"latent": inputs, "token": entities}
        parts = layers[ATTENTION].items()
        result[ATTENTION] = {name: _balance(layer, reads.get(name) or _reverse, _reverse) for name, layer in parts}
    return result


def _balance(layer: Params, before: _Reflection, after: _Reflection) -> Params:
    return {
        "kernel": (layer["kernel"] + after(before(layer["kernel"].T).T)) / 2,
        "bias": (layer["bias"] + after(layer["bias"])) / 2,
    }


def _reverse(x: Array) -> Array:
    return jnp.flip(x, axis=-1)
