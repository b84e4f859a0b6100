"""The interface of a network architecture, through which policies act, learn, are saved and are exported."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, Protocol, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float

from agents.networks.attention import Entities
from arena.mdp.protocol import Mirror
from arena.utils.errors import DohyoError

Params = dict[str, Any]
"""A network's weights: nested dicts of arrays. A policy file stores them under their keys, joined by `/`."""
Rearrange = Callable[[Array], Array]
"""Turns an array with one entry for each old name along its last axis into one for the new names."""
Memory = Float[Array, "*batch memory"]
"""The state that a recurrent network carries from step to step. It is zero when an episode begins."""


class Shape(NamedTuple):
    """The sizes of a network, apart from that of its input."""

    hidden: tuple[int, ...]
    """The width of each hidden layer."""
    outputs: int
    attention: int = 0
    """The width of its attention to entities. At 0 it ignores them."""
    memory_size: int = 0
    """The size of its recurrent state. At 0 it is a feed-forward network."""


@runtime_checkable
class OnnxGraph(Protocol):
    """An ONNX graph that is being built. Its tensors are known by name, and the first axis is the batch."""

    def add(self, operator: str, *inputs: str | float | list[int], **attributes: Any) -> str:
        """Adds a node, and returns the name of its output. An input that is not a name becomes a constant."""
        ...

    def weight(self, path: str) -> str:
        """The name of the tensor for one array of the network's `Params`, such as `layer_0/kernel`."""
        ...

    def within(self, path: str) -> "OnnxGraph":
        """The same graph, in which `weight` looks under this key of the `Params`."""
        ...


class Network:
    """An architecture, as pure functions of its weights. It serves as both actor and critic.

    A subclass must implement `init`, `shape` and `apply`. Each of the other methods enables one more feature.
    A recurrent network also sets `default_memory_size`, and implements `remember`.
    """

    default_memory_size = 0
    """The default of `agent.memory_size`. At 0 the network is not recurrent."""
    extends: str | None = None
    """The name of another network whose weights `grow` also accepts."""

    @property
    def can_grow(self) -> bool:
        return type(self).grow is not Network.grow

    def init(
        self, key: Array, shape: Shape, inputs: Float[Array, " inputs"], entities: Entities | None, output_scale: float
    ) -> Params:
        """New weights for inputs like these. `output_scale` multiplies the last layer's usual initial scale."""
        raise NotImplementedError

    def shape(self, params: Params) -> Shape:
        """Reads the sizes from the weights. The arrays may have extra leading axes, as they do in a pool."""
        raise NotImplementedError

    def apply(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> Float[Array, "*batch outputs"]:
        """The forward pass. The inputs are already normalised. A recurrent network's inputs end with its memory."""
        raise NotImplementedError

    def remember(self, params: Params, memory: Memory, inputs: Float[Array, "*batch inputs"]) -> Memory:
        """A recurrent network's memory once it has seen these inputs. On each step, this comes before `apply`."""
        self._refuse("be recurrent", "remember")

    def activations(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> dict[str, Array]:
        """The output of each hidden layer, by name. Safety studies log these."""
        self._refuse("report its activations", "activations")

    def symmetrise(self, params: Params, inputs: Mirror, outputs: Mirror, entities: Mirror | None = None) -> Params:
        """The nearest weights for which mirrored inputs give mirrored outputs. It must be linear in `params`."""
        self._refuse("be held symmetric", "symmetrise", " Set agent.symmetric=False.")

    def adapt(self, params: Params, old_inputs: int, inputs: Rearrange, outputs: Rearrange) -> Params:
        """Weights that behave the same with other features and actions. `old_inputs` counts the former features."""
        self._refuse("move to a task with other features or actions", "adapt")

    def grow(self, params: Params, fresh: Params) -> Params:
        """Weights that behave as `params` do, with the wider layers or the attention of the `fresh` weights."""
        self._refuse("take other sizes than it was trained with", "grow", " Keep agent.hidden and agent.attention.")

    def to_onnx(self, graph: OnnxGraph, shape: Shape, inputs: str) -> str:
        """Adds the forward pass to `graph`, and returns its output. Any entities are in `entities` and `mask`."""
        self._refuse("be exported", "to_onnx")

    def remember_to_onnx(self, graph: OnnxGraph, shape: Shape, memory: str, inputs: str) -> str:
        """Adds `remember` to `graph`, and returns the new memory."""
        self._refuse("be exported", "remember_to_onnx")

    def _refuse(self, ability: str, method: str, advice: str = "") -> NoReturn:
        raise DohyoError(f"The network {type(self).__name__} can't {ability}: it has no method `{method}`.{advice}")


def with_memory(inputs: Float[Array, "*batch inputs"], memory: Memory | None) -> Float[Array, "*batch all"]:
    """The inputs of `Network.apply`."""
    return inputs if memory is None else jnp.concatenate([inputs, memory], axis=-1)
