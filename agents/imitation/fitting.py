"""Gradient descent for auxiliary networks, such as a discriminator or an encoder."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool

from agents.networks.network import Params
from agents.networks.reductions import per_valid
from agents.rl.actor_critic import minibatches
from agents.rl.agent import Metrics


class Fit(struct.PyTreeNode):
    """A network's weights, and the state of its optimiser."""

    params: Params
    optimiser: optax.OptState

    def step(self, optimiser: optax.GradientTransformation, gradient: Params) -> "Fit":
        with jax.numpy_dtype_promotion("standard"):  # Optax raises floats to an integer power.
            changes, moments = optimiser.update(gradient, self.optimiser, self.params)
        return Fit(optax.apply_updates(self.params, changes), moments)


def one_pass(
    state: Fit,
    optimiser: optax.GradientTransformation,
    loss: Callable[[Params, Array], tuple[Array, Metrics]],
    valid: Bool[Array, " samples"],
    minibatch_size: int,
    key: Array,
    axis_name: str | None,
) -> tuple[Fit, Metrics]:
    """Trains for one epoch. `loss` takes a minibatch's row numbers, and returns sums over its valid rows."""

    def descend(state: Fit, rows: Array) -> tuple[Fit, Metrics]:
        gradient, metrics = per_valid(jax.grad(loss, has_aux=True)(state.params, rows), valid[rows], axis_name)
        return state.step(optimiser, gradient), metrics

    state, metrics = jax.lax.scan(descend, state, minibatches(key, len(valid), minibatch_size, 1, axis_name))
    return state, jax.tree.map(jnp.mean, metrics)
