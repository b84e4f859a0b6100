"""The optimisers that `agent.optimizer` can name."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from jaxtyping import ArrayLike

from agents.rl.soap import scale_by_soap
from arena.utils.registry import Registry

Optimizer = Callable[[ArrayLike], optax.GradientTransformation]
"""A function from a learning rate to an Optax optimiser, as `optax.adamw` is. The rate changes between updates."""


def _descending(direction: optax.GradientTransformation) -> Optimizer:
    """Steps against a direction. Unlike `optax.chain`, it keeps the state as checkpoints have it, with no nesting."""

    def with_rate(learning_rate: ArrayLike) -> optax.GradientTransformation:
        def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            steps, state = direction.update(gradients, state, params)
            return jax.tree.map(lambda step: -step * learning_rate, steps), state

        return optax.GradientTransformation(direction.init, update)

    return with_rate


OPTIMIZERS: Registry[Optimizer] = Registry(
    "optimizer", {"adam": _descending(optax.scale_by_adam()), "soap": _descending(scale_by_soap())}
)
