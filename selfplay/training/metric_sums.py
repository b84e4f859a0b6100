"""Metrics of the worlds, kept as sums and counts so that they can be added across steps and devices."""

import math
from collections.abc import Mapping

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool

from arena.utils.errors import DohyoError
from arena.wrappers.autoreset import AutoResetState
from selfplay.league.matchmaking import Matchmaking


class Mean(struct.PyTreeNode):
    total: Array
    count: Array

    @classmethod
    def of(cls, values: Array, where: Bool[Array, "..."]) -> "Mean":
        return cls(jnp.sum(values, where=where, dtype=jnp.float32), jnp.sum(where, dtype=jnp.float32))

    @property
    def value(self) -> Array:
        """The mean, or NaN if there was nothing to average."""
        return jnp.where(self.count > 0, self.total / jnp.maximum(self.count, 1.0), jnp.nan)


MetricSums = dict[str, Mean]


def sum_step_metrics(worlds: AutoResetState, matchmaking: Matchmaking) -> MetricSums:
    """The metrics of one step of a group, from the learner's side. A broken world counts only in `physics/broken`."""
    sound = ~worlds.broken
    every = jnp.ones_like(worlds.broken)
    ended = worlds.done & sound
    world_of_learner = matchmaking.learners[0]
    sums = {
        "episode/return": Mean.of(matchmaking.of_learners(worlds.episode_return), ended[world_of_learner]),
        "episode/length": Mean.of(worlds.episode_length, ended),
        "physics/broken": Mean.of(worlds.broken, every),
    }
    for role in matchmaking.frozen_roles:
        own = ended[world_of_learner] & (matchmaking.learner_roles == role)
        sums[f"episode/win_rate/{role}"] = Mean.of(matchmaking.of_learners(worlds.outcome) > 0, own)
    for name, term in worlds.reward_terms.items():
        sums[f"reward/{name}"] = Mean.of(matchmaking.of_learners(term), sound[world_of_learner])
    for name, value in worlds.summary_of(*matchmaking.learners).items():
        is_shared = worlds.summary[name].ndim == ended.ndim
        sums[f"episode/{name}"] = Mean.of(value, ended if is_shared else ended[world_of_learner])
    return sums | {f"physics/{name}": Mean.of(value, sound) for name, value in worlds.metrics.items()}


def require_finite_rewards(figures: Mapping[str, float]) -> None:
    """Raises an error that names the first `reward/TERM` whose value isn't finite. It runs on the host."""
    for key, value in figures.items():
        if key.startswith("reward/") and not math.isfinite(value):
            raise DohyoError(
                f"The reward term {key.removeprefix('reward/')!r} gave {value}, so training stops and keeps its last"
                " checkpoint. Correct the term. If it is right, the policy has diverged: lower agent.learning_rate."
            )
