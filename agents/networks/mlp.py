"""Multi-layer perceptrons, and how their weights are made left-right symmetric."""

import math
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from agents.networks import widening
from agents.networks.attention import ABSENT, HEADS, Attention, Entities
from agents.networks.layers import dense, elu
from agents.networks.network import Network, OnnxGraph, Params, Rearrange, Shape
from arena.mdp.protocol import Mirror
from arena.utils.errors import DohyoError

ATTENTION = "attention"
_Reflection = Callable[[Array], Array]


class MLP(nn.Module):
    hidden: Sequence[int]
    outputs: int
    output_scale: float = 1.0
    attention: int = 0
    """The width of the attention's output, which is appended to the inputs. At 0 the entities are ignored."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch inputs"], entities: Entities | None = None
    ) -> Float[Array, "*batch outputs"]:
        if self.attention:
            if entities is None:
                raise DohyoError(
                    "A network with attention needs entities. Set agent.attention=0, or use a task that has them."
                )
            x = jnp.concatenate([x, Attention(self.attention, name=ATTENTION)(x, entities)], axis=-1)
        for index, width in enumerate(self.hidden):
            x = elu(dense(layer_name(index), width)(x))
        return dense(layer_name(len(self.hidden)), self.outputs, self.output_scale)(x)


class MLPNetwork(Network):
    """The network `mlp`: dense layers with ELU between them, and optional attention to entities before the first."""

    def init(
        self, key: Array, shape: Shape, inputs: Float[Array, " inputs"], entities: Entities | None, output_scale: float
    ) -> Params:
        return MLP(shape.hidden, shape.outputs, output_scale, shape.attention).init(key, inputs, entities)["params"]

    def shape(self, params: Params) -> Shape:
        *hidden, outputs = (params[layer_name(index)]["bias"].shape[-1] for index in range(depth(params)))
        attention = params[ATTENTION]["value"]["bias"].shape[-1] if ATTENTION in params else 0
        return Shape(tuple(hidden), outputs, attention)

    def apply(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> Float[Array, "*batch outputs"]:
        return jnp.asarray(self._module(params).apply({"params": params}, inputs, entities))

    def activations(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> dict[str, Array]:
        _, captured = self._module(params).apply({"params": params}, inputs, entities, capture_intermediates=True)
        names = map(layer_name, range(depth(params) - 1))
        return {name: elu(captured["intermediates"][name]["__call__"][0]) for name in names}

    def symmetrise(self, params: Params, inputs: Mirror, outputs: Mirror, entities: Mirror | None = None) -> Params:
        return symmetrise(params, inputs, outputs, entities)

    def adapt(self, params: Params, old_inputs: int, inputs: Rearrange, outputs: Rearrange) -> Params:
        params = jax.tree.map(jnp.asarray, params)  # a copy, which can be changed in place
        input_layers = [params[layer_name(0)], *([params[ATTENTION]["latent"]] if ATTENTION in params else [])]
        for layer in input_layers:
            own, gathered = jnp.split(layer["kernel"], [old_inputs])
            layer["kernel"] = jnp.concatenate([inputs(own.T).T, gathered])
        last = layer_name(depth(params) - 1)
        return params | {last: jax.tree.map(outputs, params[last])}

    def grow(self, params: Params, fresh: Params) -> Params:
        """The old units' weights on new units, and on new attention, start at zero."""
        old_rows, new_rows = (len(each[layer_name(0)]["kernel"]) for each in (params, fresh))
        widths = zip(self.shape(params).hidden, self.shape(fresh).hidden, strict=True)
        places = [
            np.pad(np.arange(old_rows), (0, new_rows - old_rows), constant_values=-1),
            *(widening.places(old, new) for old, new in widths),
            np.arange(self.shape(params).outputs),
        ]
        names = map(layer_name, range(depth(params)))
        layers = {name: widening.widen(params[name], fresh[name], *places[i : i + 2]) for i, name in enumerate(names)}
        return fresh | params | layers

    def to_onnx(self, graph: OnnxGraph, shape: Shape, inputs: str) -> str:
        x = inputs
        if shape.attention:
            x = graph.add("Concat", x, _onnx_attention(graph, shape.attention, x), axis=1)
        for index in range(len(shape.hidden)):
            x = graph.add("Elu", onnx_dense(graph, layer_name(index), x))
        return onnx_dense(graph, layer_name(len(shape.hidden)), x)

    def _module(self, params: Params) -> MLP:
        shape = self.shape(params)
        return MLP(shape.hidden, shape.outputs, attention=shape.attention)


def layer_name(index: int) -> str:
    return f"layer_{index}"


def depth(layers: Params) -> int:
    return len(layers) - (ATTENTION in layers)


def symmetrise(layers: Params, inputs: Mirror, outputs: Mirror, entities: Mirror | None = None) -> Params:
    """The nearest weights for which mirrored inputs give mirrored outputs.

    Hidden units are paired first with last, and so are the attention heads. Applied to the gradient of symmetric
    weights, this gives the gradient of a batch together with its mirror image, without computing the second batch.
    """

    def inputs_and_gathered(x: Array) -> Array:
        own, gathered = jnp.split(x, [len(inputs.order)], axis=-1)
        return jnp.concatenate([inputs(own), reverse(gathered)], axis=-1)

    between: list[_Reflection] = [inputs_and_gathered, *[reverse] * (depth(layers) - 1), outputs]
    result = {layer_name(i): balance(layers[layer_name(i)], *between[i : i + 2]) for i in range(depth(layers))}
    if ATTENTION in layers:
        reads = {"latent": inputs, "token": entities}
        parts = layers[ATTENTION].items()
        result[ATTENTION] = {name: balance(layer, reads.get(name) or reverse, reverse) for name, layer in parts}
    return result


def balance(layer: Params, before: _Reflection, after: _Reflection) -> Params:
    return {
        "kernel": (layer["kernel"] + after(before(layer["kernel"].T).T)) / 2,
        "bias": (layer["bias"] + after(layer["bias"])) / 2,
    }


def reverse(x: Array) -> Array:
    return jnp.flip(x, axis=-1)


def onnx_dense(graph: OnnxGraph, layer: str, inputs: str) -> str:
    product = graph.add("MatMul", inputs, graph.weight(f"{layer}/kernel"))
    return graph.add("Add", product, graph.weight(f"{layer}/bias"))


def _onnx_attention(graph: OnnxGraph, width: int, inputs: str) -> str:
    """The same computation as `Attention`."""
    add = graph.add
    head_size = width // HEADS

    def layer(name: str, x: str) -> str:
        return onnx_dense(graph, f"{ATTENTION}/{name}", x)

    def heads(name: str, x: str) -> str:
        return add("Reshape", layer(name, x), [0, -1, HEADS, head_size])

    present = add("Unsqueeze", "mask", [2])
    latent = add("Elu", layer("latent", inputs))
    tokens = add("Elu", layer("token", add("Where", present, "entities", 0.0)))
    scores = add("ReduceSum", add("Mul", heads("query", latent), heads("key", tokens)), [3], keepdims=0)
    weights = add("Softmax", add("Where", present, add("Div", scores, math.sqrt(head_size)), ABSENT), axis=1)
    gathered = add("ReduceSum", add("Mul", add("Unsqueeze", weights, [3]), heads("value", tokens)), [1], keepdims=0)
    return add("Reshape", gathered, [0, width])
