"""Makes a network of a user's own Flax module."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from agents.networks.attention import Entities
from agents.networks.layers import dense
from agents.networks.network import Network, OnnxGraph, Params, Rearrange, Shape
from arena.utils.errors import DohyoError

_TORSO = "torso"
_HEAD = "head"


class FlaxNetwork(Network):
    """A Flax module as a network: `agents.NETWORKS["mine"] = agents.FlaxNetwork(MyModule)`.

    `torso` is called with `agent.hidden`, and returns a module that maps one vector of normalised features to a vector
    of any size. Dohyo adds the linear layer that turns that vector into actions or a value.
    """

    def __init__(self, torso: Callable[[tuple[int, ...]], nn.Module]) -> None:
        if isinstance(torso, nn.Module) or not callable(torso):
            raise DohyoError("FlaxNetwork takes a module's class, or a function from `agent.hidden` to a module.")
        self._torso = torso

    def init(
        self, key: Array, shape: Shape, inputs: Float[Array, " inputs"], entities: Entities | None, output_scale: float
    ) -> Params:
        if shape.attention:
            raise DohyoError("A FlaxNetwork doesn't read entities. Set agent.attention=0.")
        torso_key, head_key = jax.random.split(key)
        features, variables = self._module(shape.hidden).init_with_output(torso_key, inputs)
        if others := sorted(set(variables) - {"params"}):
            raise DohyoError(
                f"A FlaxNetwork's module can have only `params`, and this one has `{others[0]}`. In place of BatchNorm,"
                " use LayerNorm."
            )
        if getattr(features, "ndim", None) != 1 or not variables:
            raise DohyoError("A FlaxNetwork's module must have weights, and must map one vector to one vector.")
        head = dense(_HEAD, shape.outputs, output_scale).init(head_key, features)
        return {_torso_name(shape.hidden): variables["params"], _HEAD: head["params"]}

    def shape(self, params: Params) -> Shape:
        (name,) = set(params) - {_HEAD}
        return Shape(tuple(map(int, name.split("_")[1:])), params[_HEAD]["bias"].shape[-1])

    def apply(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> Float[Array, "*batch outputs"]:
        head = dense(_HEAD, self.shape(params).outputs)
        return jnp.asarray(head.apply({"params": params[_HEAD]}, self._features(params, inputs)))

    def activations(
        self, params: Params, inputs: Float[Array, "*batch inputs"], entities: Entities | None
    ) -> dict[str, Array]:
        return {_TORSO: self._features(params, inputs)}

    def adapt(self, params: Params, old_inputs: int, inputs: Rearrange, outputs: Rearrange) -> Params:
        self._check_adaptable(self.shape(params).hidden, old_inputs)
        return self._rearranged(params, old_inputs, inputs) | {_HEAD: jax.tree.map(outputs, params[_HEAD])}

    def to_onnx(self, graph: OnnxGraph, shape: Shape, inputs: str) -> str:
        features = self.torso_to_onnx(graph.within(_torso_name(shape.hidden)), shape.hidden, inputs)
        return graph.add(
            "Add", graph.add("MatMul", features, graph.weight(f"{_HEAD}/kernel")), graph.weight(f"{_HEAD}/bias")
        )

    def torso_to_onnx(self, graph: OnnxGraph, hidden: tuple[int, ...], inputs: str) -> str:
        """Adds the module to `graph`, and returns its output. Weights have Flax's names, such as `Dense_0/kernel`."""
        self._refuse("be exported", "torso_to_onnx", " Write it in a subclass, as the manual's page Networks shows.")

    def _module(self, hidden: tuple[int, ...]) -> nn.Module:
        try:
            return self._torso(hidden)
        except TypeError as error:
            raise DohyoError(
                f"A FlaxNetwork calls its module's class with `agent.hidden` alone, which failed ({error}). Give the"
                " module one field for the widths, or register `FlaxNetwork(lambda hidden: MyModule(...))`."
            ) from error

    def _features(self, params: Params, inputs: Array) -> Array:
        hidden = self.shape(params).hidden
        of_one = functools.partial(self._module(hidden).apply, {"params": params[_torso_name(hidden)]})
        return jnp.asarray(jnp.vectorize(of_one, signature="(inputs)->(features)")(inputs))

    def _sizes(self, hidden: tuple[int, ...], inputs: int) -> Any:
        """The shapes of the module's weights, for that many inputs."""
        return jax.eval_shape(self._module(hidden).init, jax.random.PRNGKey(0), np.zeros(inputs, np.float32))["params"]

    def _rearranged(self, params: Params, old_inputs: int, inputs: Rearrange) -> Params:
        """Rearranges the rows of the weights that read the inputs, which are those whose shape depends on them."""
        hidden = self.shape(params).hidden
        name = _torso_name(hidden)

        def rearrange(weights: Array, other: Any) -> Array:
            if weights.shape == other.shape:
                return weights
            if weights.ndim != 2 or len(weights) != old_inputs or weights.shape[1:] != other.shape[1:]:
                raise _not_adaptable()
            return inputs(weights.T).T

        return params | {name: jax.tree.map(rearrange, params[name], self._sizes(hidden, old_inputs + 1))}

    def _check_adaptable(self, hidden: tuple[int, ...], count: int) -> None:
        """Shapes don't show every use of the inputs, so this moves random weights and compares their outputs."""
        random = np.random.default_rng(0)

        def draw(like: Any) -> np.ndarray:
            return random.normal(0.0, max(like.shape[:1], default=1) ** -0.5, like.shape).astype(np.float32)

        def shuffle(x: Array) -> Array:
            return jnp.pad(jnp.flip(x, axis=-1), ((0, 0), (1, 0)))

        def difference(params: Params, inputs: Array) -> Array:
            moved = self._features(self._rearranged(params, count, shuffle), shuffle(inputs).at[:, 0].set(1.0))
            before = self._features(params, inputs)
            if moved.shape != before.shape:
                raise _not_adaptable()
            return jnp.abs(moved - before).max() / jnp.abs(before).max()

        params = {
            _torso_name(hidden): jax.tree.map(draw, self._sizes(hidden, count)),
            _HEAD: {"bias": np.zeros(1, "f")},
        }
        with jax.core.eval_context(), jax.default_matmul_precision("highest"):  # The caller may be traced.
            if jax.jit(difference)(params, random.standard_normal((4, count), np.float32)) > 1e-3:
                raise _not_adaptable()


def _torso_name(hidden: tuple[int, ...]) -> str:
    """The key of the module's weights, such as `torso_128_128`. It records the widths that rebuild the module."""
    return "_".join([_TORSO, *map(str, hidden)])


def _not_adaptable() -> DohyoError:
    return DohyoError(
        "A FlaxNetwork can move to a task with other features only if nothing but Dense layers read its inputs. Begin"
        " the module with a Dense layer, or train it in one task."
    )
