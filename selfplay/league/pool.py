"""Past policies on the device, and ways to draw an opponent from them."""

from collections.abc import Callable
from typing import Annotated

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int
from pydantic import Field, PositiveInt, field_validator

from agents import Policy
from arena import trees
from arena.errors import DohyoError
from arena.registry import Registry
from arena.settings import Settings, Share


class Pool(struct.PyTreeNode):
    """The newest snapshots, in a fixed number of slots."""

    policies: Policy
    """Stacked, with one row for each slot."""
    serials: Int[Array, " slots"]
    """Which snapshot each slot holds, counting from 0. An empty slot has -1."""
    games: Float[Array, " slots"]
    score: Float[Array, " slots"]
    """The learner's points in those games: 1 for a win, a half for a draw."""

    @classmethod
    def create(cls, first: Policy, slots: int) -> "Pool":
        empty = cls(trees.repeat(first, slots), jnp.full(slots, -1, jnp.int32), jnp.zeros(slots), jnp.zeros(slots))
        return empty.add(first)

    @property
    def newest(self) -> Int[Array, ""]:
        return self.serials.max()

    def add(self, policy: Policy) -> "Pool":
        """Takes a snapshot. In a full pool it replaces the oldest."""
        own, new = jax.eval_shape(lambda policies: (trees.take(policies, 0), policy), self.policies)
        if own != new:
            raise DohyoError(f"A pool holds networks of one shape: {_describe(own)}, not {_describe(new)}.")
        slot = jnp.argmin(self.serials)
        return Pool(
            jax.tree.map(lambda stack, leaf: stack.at[slot].set(leaf), self.policies, policy),
            self.serials.at[slot].set(self.newest + 1),
            self.games.at[slot].set(0.0),
            self.score.at[slot].set(0.0),
        )


def _describe(policy: Policy) -> str:
    return f"{len(policy.features)} features, layers {policy.hidden} and {len(policy.actions)} actions"


class LeagueSettings(Settings):
    self_play_share: Share = 0.5
    """The share of worlds in which the current policy plays both sides. The rest face the pool."""
    pool_size: Annotated[PositiveInt, Field(le=10_000)] = 32
    sampler: str = "delta_uniform"
    delta: Share = 0.5
    snapshot_every: PositiveInt | None = None
    """Steps between snapshots, which go to the pool and to disk. By default, a 40th of the last stage."""
    groups: PositiveInt | None = None
    """How many groups the worlds form. Each has its own opponents, and stays on one device."""

    @field_validator("sampler")
    @classmethod
    def _check_sampler(cls, name: str) -> str:
        SAMPLERS[name]
        return name


Weights = Float[Array, " slots"]


def latest(pool: Pool, settings: LeagueSettings) -> Weights:
    return (pool.serials == pool.newest).astype(jnp.float32)


def uniform(pool: Pool, settings: LeagueSettings) -> Weights:
    return jnp.ones(pool.serials.shape)


def delta_uniform(pool: Pool, settings: LeagueSettings) -> Weights:
    """Uniform over snapshots δ·n to n, where n is the newest (Bansal et al. 2018)."""
    return (pool.serials.astype(jnp.float32) >= settings.delta * pool.newest.astype(jnp.float32)).astype(jnp.float32)


SAMPLERS: Registry[Callable[[Pool, LeagueSettings], Array]] = Registry(
    "sampler", {"latest": latest, "uniform": uniform, "delta_uniform": delta_uniform}
)


def sample(pool: Pool, settings: LeagueSettings, key: Array) -> Int[Array, ""]:
    """A filled slot, drawn in proportion to the sampler's weights."""
    weights = jnp.where(pool.serials >= 0, SAMPLERS[settings.sampler](pool, settings), 0.0)
    return jax.random.categorical(key, jnp.log(weights))
