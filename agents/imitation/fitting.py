"""Training the networks that stand beside an actor and a critic."""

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
    params: Params
    optimiser: optax.OptState

    def step(self, optimiser: optax.GradientTransformation, gradient: Params) -> "Fit":
        with jax.numpy_dtype_promotion("standard"):  # Optax raises floats to an integer count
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
    """`loss` takes a minibatch's row numbers, and sums itself and its metrics over the valid ones."""

    def descend(state: Fit, rows: Array) -> tuple[Fit, Metrics]:
        gradient, metrics = per_valid(jax.grad(loss, has_aux=True)(state.params, rows), valid[rows], axis_name)
        return state.step(optimiser, gradient), metrics

    state, metrics = jax.lax.scan(descend, state, minibatches(key, len(valid), minibatch_size, 1, axis_name))
    return state, jax.tree.map(jnp.mean, metrics)
