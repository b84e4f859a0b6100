"""Samplers, which choose opponents from the pool. Each is a function that gives every slot a weight."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from arena.utils.registry import Registry
from selfplay.league.pool import Pool

if TYPE_CHECKING:
    from selfplay.league.settings import LeagueSettings

Weights = Float[Array, " slots"]


def latest(pool: Pool, settings: "LeagueSettings") -> Weights:
    """Always draws the newest opponent."""
    return (pool.serials == pool.newest).astype(jnp.float32)


def uniform(pool: Pool, settings: "LeagueSettings") -> Weights:
    """Draws every opponent equally often."""
    return jnp.ones(pool.serials.shape)


def delta_uniform(pool: Pool, settings: "LeagueSettings") -> Weights:
    """Draws evenly from all seeds, exploiters and snapshots δ·n to n, where n is the newest (Bansal et al., 2018)."""
    return (~pool.expired(settings.delta, pool.newest)).astype(jnp.float32)


def pfsp(pool: Pool, settings: "LeagueSettings") -> Weights:
    """Prioritised fictitious self-play (Vinyals et al., 2019), which weights opponents by the learner's win rate."""
    p = pool.win_rates()
    return {"hard": (1 - p) ** 2, "linear": 1 - p, "variance": p * (1 - p)}[settings.weighting]


def rating_matched(pool: Pool, settings: "LeagueSettings") -> Weights:
    """Weights opponents by a bell curve around the learner's rating."""
    distance = (pool.ratings - pool.learner_rating) / settings.rating_width
    return jax.nn.softmax(-(distance**2) / 2, where=pool.filled)


def curriculum(pool: Pool, settings: "LeagueSettings") -> Weights:
    """Favours the lowest-rated opponent not yet mastered. Each stronger one is drawn half as often as the last."""
    unmastered = pool.filled & (pool.win_rates() < settings.mastery)
    rank = jnp.argsort(jnp.argsort(jnp.where(unmastered, pool.ratings, jnp.inf)))
    return jnp.where(unmastered, 0.5 ** rank.astype(jnp.float32), 0.0)


SAMPLERS: Registry[Callable[[Pool, "LeagueSettings"], Array]] = Registry(
    "sampler", {f.__name__: f for f in (latest, uniform, delta_uniform, pfsp, rating_matched, curriculum)}
)


def sample(pool: Pool, settings: "LeagueSettings", key: Array) -> Int[Array, ""]:
    """Draws a filled slot in proportion to the sampler's weights, or uniformly if no weight is above zero."""
    weights = jnp.asarray(SAMPLERS[settings.sampler](pool, settings), jnp.float32)
    weights = jnp.where(pool.filled & (weights > 0), weights, 0.0)
    return jax.random.categorical(key, jnp.log(jnp.where(weights.any(), weights, pool.filled.astype(jnp.float32))))
