"""A recurrent network: a gated recurrent unit (GRU; Cho et al., 2014) beside an MLP, which also reads its state."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agents.networks.attention import Entities
from agents.networks.layers import dense
from agents.networks.mlp import MLPNetwork, balance, onnx_dense, reverse
from agents.networks.network import Memory, Network, OnnxGraph, Params, Rearrange, Shape
from arena.mdp.protocol import Mirror

_GATES = 3  # These are the reset gate, the update gate and the candidate, side by side in each weight matrix.
_MLP = MLPNetwork()


class GRU(nn.Module):
    """The GRU as cuDNN and PyTorch define it. Flax's has six weight matrices, and these two are quicker to train."""

    @nn.compact
    def __call__(self, memory: Memory, inputs: Float[Array, "*batch inputs"]) -> Memory:
        width = _GATES * memory.shape[-1]
        seen = jnp.split(dense("input", width, scale=0.5)(inputs), _GATES, axis=-1)
        recalled = jnp.split(dense("recurrent", width, scale=0.5)(memory), _GATES, axis=-1)
        reset = nn.sigmoid(seen[0] + recalled[0])
        update = nn.sigmoid(seen[1] + recalled[1])
        candidate = jnp.tanh(seen[2] + reset * recalled[2])
        return candidate + update * (memory - candidate)


class GRUNetwork(Network):
    """The network `gru`. The MLP still reads the inputs directly, so it can start from the weights of an `mlp`."""

    default_memory_size = 64
    extends = "mlp"

    def init(
        self, key: Array, shape: Shape, inputs: Float[Array, " inputs"], entities: Entities | None, output_scale: float
    ) -> Params:
        cell_key, key = jax.random.split(key)
        memory = jnp.zeros(shape.memory_size, jnp.float32)
        return {
            "gru": GRU().init(cell_key, memory, inputs)["params"],
            "mlp": _MLP.init(key, shape, jnp.concatenate([inputs, memory]), entities, output_scale),
        }

    def shape(self, params: Params) -> Shape:
        return _MLP.shape(params["mlp"])._replace(memory_size=_memory_size(params))

    def remember(self, params: Params, memory: Memory, inputs: Float[Array, "*batch inputs"]) -> Memory:
        return jnp.asarray(GRU().apply({"params": params["gru"]}, memory, inputs))

    def apply(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> Float[Array, "*batch outputs"]:
        return _MLP.apply(params["mlp"], inputs, entities)

    def activations(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> dict[str, Array]:
        return {"memory": inputs[..., -_memory_size(params) :]} | _MLP.activations(params["mlp"], inputs, entities)

    def symmetrise(self, params: Params, inputs: Mirror, outputs: Mirror, entities: Mirror | None = None) -> Params:
        """The memory's units are paired first with last, so a mirrored episode leaves the memory reversed."""
        size = _memory_size(params)
        count = len(inputs.order)
        with_memory = Mirror((*inputs.order, *reversed(range(count, count + size))), (*inputs.signs, *[1.0] * size))
        reads: dict[str, Callable[[Array], Array]] = {"input": inputs, "recurrent": reverse}
        return {
            "gru": {name: balance(layer, reads[name], _reverse_each_gate) for name, layer in params["gru"].items()},
            "mlp": _MLP.symmetrise(params["mlp"], with_memory, outputs, entities),
        }

    def adapt(self, params: Params, old_inputs: int, inputs: Rearrange, outputs: Rearrange) -> Params:
        first = params["gru"]["input"]
        return {
            "gru": params["gru"] | {"input": first | {"kernel": inputs(first["kernel"].T).T}},
            "mlp": _MLP.adapt(params["mlp"], old_inputs, inputs, outputs),
        }

    def grow(self, params: Params, fresh: Params) -> Params:
        """The weights of an `mlp` get a fresh GRU, which they ignore at first."""
        if "gru" not in params:

            def ignoring_memory(weights: Array) -> Array:
                return jnp.pad(weights, ((0, 0), (0, _memory_size(fresh))))

            count = len(fresh["gru"]["input"]["kernel"])
            params = {"gru": fresh["gru"], "mlp": _MLP.adapt(params, count, ignoring_memory, lambda same: same)}
        return params | {"mlp": _MLP.grow(params["mlp"], fresh["mlp"])}

    def remember_to_onnx(self, graph: OnnxGraph, shape: Shape, memory: str, inputs: str) -> str:
        add = graph.add
        size = shape.memory_size

        def gates(layer: str, x: str) -> list[str]:
            joined = onnx_dense(graph, f"gru/{layer}", x)
            return [add("Slice", joined, [gate * size], [(gate + 1) * size], [1]) for gate in range(_GATES)]

        seen = gates("input", inputs)
        recalled = gates("recurrent", memory)
        reset = add("Sigmoid", add("Add", seen[0], recalled[0]))
        update = add("Sigmoid", add("Add", seen[1], recalled[1]))
        candidate = add("Tanh", add("Add", seen[2], add("Mul", reset, recalled[2])))
        return add("Add", candidate, add("Mul", update, add("Sub", memory, candidate)))

    def to_onnx(self, graph: OnnxGraph, shape: Shape, inputs: str) -> str:
        return _MLP.to_onnx(graph.within("mlp"), shape, inputs)


def _memory_size(params: Params) -> int:
    return int(params["gru"]["recurrent"]["kernel"].shape[-2])


def _reverse_each_gate(x: Array) -> Array:
    return reverse(x.reshape(*x.shape[:-1], _GATES, -1)).reshape(x.shape)
