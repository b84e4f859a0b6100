"""The losses of actors and critics. Each function returns one value for each sample."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from agents.rl.agent import Metrics

PerSample = Float[Array, "*samples"]


def clipped_surrogate(
    log_prob: PerSample, old_log_prob: PerSample, advantage: PerSample, clip: float
) -> tuple[PerSample, Metrics]:
    """PPO's clipped objective, negated so that it is a loss."""
    log_ratio = jnp.minimum(log_prob - old_log_prob, 10.0)  # The bound keeps one outlier from overflowing.
    ratio = jnp.exp(log_ratio)
    loss = -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
    return loss, {"kl": ratio - 1 - log_ratio, "clip_fraction": (jnp.abs(ratio - 1) > clip).astype(jnp.float32)}


def weighted_likelihood(
    log_prob: PerSample, advantage: PerSample, temperature: float, max_weight: float
) -> tuple[PerSample, Metrics]:
    """AWR's loss: the negative log-likelihood of each action, weighted by its exponentiated advantage."""
    weight = jnp.minimum(jnp.exp(advantage / temperature), max_weight)
    return -weight * log_prob, {"weight": weight}


def diversity(
    action: Float[Array, "samples actions"],
    other_action: Float[Array, "samples actions"],
    latent: Float[Array, "samples size"],
    other_latent: Float[Array, "samples size"],
) -> PerSample:
    """ASE's diversity loss.

    It is zero where the mean squared difference of two actions equals the distance between their unit latents, which
    runs from 0 to 1.
    """
    distance = (1 - jnp.sum(latent * other_latent, axis=1)) / 2
    return (jnp.mean((action - other_action) ** 2, axis=1) / (distance + 1e-5) - 1) ** 2


def value_error(value: PerSample, target: PerSample) -> PerSample:
    return (value - target) ** 2 / 2
