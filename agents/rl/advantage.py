"""Generalised advantage estimation."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agents.rl.agent import Experience

Series = Float[Array, "time *players"]


def advantages(experience: Experience, value: Series, next_value: Series, discount: float, gae_lambda: float) -> Series:
    """Generalised advantage estimates.

    Truncated steps bootstrap from `next_value`, and terminated steps do not. The sum stops at either.
    """
    future = jnp.where(experience.terminated, 0.0, next_value)
    td_error = jnp.where(experience.valid, experience.reward + discount * future - value, 0.0)
    decay = jnp.where(experience.terminated | experience.truncated, 0.0, discount * gae_lambda)

    def back_up(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = step[0] + step[1] * later
        return advantage, advantage

    return jax.lax.scan(back_up, jnp.zeros_like(value[0]), (td_error, decay), reverse=True)[1]
