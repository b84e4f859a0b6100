"""Behaviour cloning, which fits a new policy to the next pose of the clips.

The result can't balance, but it saves PPO from having to find the gait by chance.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from agents.imitation.fitting import Fit
from agents.networks.network import Params
from agents.policies.policy import Policy
from arena.mdp.protocol import Mirror

_EXAMPLES, _BATCH = 4096, 256
_NOISE = 0.15  # Noise on every feature teaches a body that has drifted from the clip to return to it.
_LEAST_STD = 0.3  # A simulated body varies much more than a clip does.


def clone_behaviour(
    policy: Policy,
    example: Callable[[Array], tuple[Array, Array]],
    steps: int,
    key: Array,
    mirrors: tuple[Mirror, Mirror] | None = None,
) -> Policy:
    """Fits `policy` to (features, action) pairs. Given `mirrors` for the two, it also fits their reflections."""
    examples_key, key = jax.random.split(key)
    features, actions = jax.vmap(example)(jax.random.split(examples_key, _EXAMPLES))
    if mirrors is not None:
        features = jnp.vstack([features, mirrors[0](features)])
        actions = jnp.vstack([actions, mirrors[1](actions)])
    policy = policy.replace(obs_mean=features.mean(axis=0), obs_std=jnp.maximum(features.std(axis=0), _LEAST_STD))
    optimiser = optax.adamw(optax.linear_schedule(3e-3, 0.0, steps), weight_decay=0.3)

    def loss(layers: Params, key: Array) -> Array:
        rows_key, noise_key = jax.random.split(key)
        rows = jax.random.randint(rows_key, (_BATCH,), 0, len(features))
        seen = features[rows] + _NOISE * jax.random.normal(noise_key, features[rows].shape)
        return jnp.mean((policy.replace(layers=layers).distribution(seen).mode() - actions[rows]) ** 2)

    def descend(fit: Fit, key: Array) -> tuple[Fit, None]:
        fit = fit.step(optimiser, jax.grad(loss)(fit.params, key))
        return fit.replace(params=policy.architecture.symmetrise(fit.params, *mirrors)) if mirrors else fit, None

    fit, _ = jax.lax.scan(descend, Fit(policy.layers, optimiser.init(policy.layers)), jax.random.split(key, steps))
    return policy.replace(layers=fit.params)
