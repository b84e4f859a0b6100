"""Playing the worlds, and gathering what the learner's players went through."""

import dataclasses
import functools
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agents import Experience, Policy
from agents.reductions import across_devices
from arena import AutoReset, trees
from arena.autoreset import AutoResetState
from selfplay.league.bench import Bench
from selfplay.league.settings import LeagueSettings
from selfplay.lineup import Lineup
from selfplay.state import Rollout, TrainState
from selfplay.tally import Mean, tally_step

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Collector:
    env: AutoReset
    lineup: Lineup
    league: LeagueSettings
    unroll: int
    anneal: tuple[str, ...]
    axis_name: str | None

    def collect(self, state: TrainState, policy: Policy, shaping: Float[Array, ""]) -> tuple[TrainState, Rollout]:
        """Plays this device's worlds. `shaping` is what is left of the annealed reward terms."""
        groups = len(state.group_keys)

        def grouped(tree: T) -> T:
            return jax.tree.map(lambda leaf: leaf.reshape(groups, len(leaf) // groups, *leaf.shape[1:]), tree)

        def draw_keys(key: Array) -> Array:
            return jax.random.split(jax.random.fold_in(key, state.iteration), 1 + self.unroll)

        def play(carry: tuple[AutoResetState, Bench | None], keys: Array) -> tuple[Any, Rollout]:
            worlds, benches = carry
            before = grouped(worlds)
            joint, action, log_prob = jax.vmap(functools.partial(self._act, policy))(before, benches, keys)
            worlds = jax.vmap(self.env.step)(worlds, trees.merge_axes(joint))
            record = functools.partial(self._record, shaping)
            benches, rollout = jax.vmap(record)(before, grouped(worlds), benches, action, log_prob)
            return (worlds, benches), rollout.replace(experience=trees.merge_axes(rollout.experience))

        keys = jax.vmap(draw_keys, out_axes=1)(state.group_keys)
        benches = state.benches
        if benches is not None and state.pool is not None:
            starting = grouped(state.worlds.done)[:, : self.lineup.pool_worlds]
            rotate = functools.partial(Bench.rotate, pool=state.pool, settings=self.league)
            benches = jax.vmap(rotate)(benches, keys[0], starting)
        (worlds, benches), rollout = jax.lax.scan(play, (state.worlds, benches), keys[1:])
        tally, results = jax.tree.map(lambda leaf: leaf.sum(axis=(0, 1)), rollout.tally), None
        if benches is not None and state.pool is not None and rollout.results is not None:
            # From each group's two seats to the slots that their opponents have in the pool, if they still have one.
            in_slot = benches.serials.reshape(1, -1, 1) == state.pool.serials[:, None, None]
            results = jnp.where(in_slot, rollout.results.sum(axis=0).reshape(1, -1, 3), 0).sum(axis=1)
        rollout = Rollout(rollout.experience, *across_devices((tally, results), self.axis_name))
        return state.replace(worlds=worlds, benches=benches), rollout

    def _act(
        self, policy: Policy, worlds: AutoResetState, bench: Bench | None, key: Array
    ) -> tuple[Array, Array, Array]:
        """One group's actions for all players, and the learner's own with their log-probabilities."""
        learner_key, bench_key = jax.random.split(key)
        features = worlds.obs["state"]
        distribution = policy.distribution(features[self.lineup.learners])
        action = distribution.sample(learner_key)
        frozen = (
            None if bench is None else bench.act(features[self.lineup.frozen], bench_key, self.league.opponent_beta)
        )
        return self.lineup.join(action, frozen), action, distribution.log_prob(action)

    def _record(
        self,
        shaping: Float[Array, ""],
        before: AutoResetState,
        after: AutoResetState,
        bench: Bench | None,
        action: Array,
        log_prob: Array,
    ) -> tuple[Bench | None, Rollout]:
        """What one group's step taught, with results by seat, and its bench with ended bouts handed over."""
        lineup = self.lineup
        faded = sum(term for name, term in after.reward_terms.items() if name in self.anneal)
        obs, reward, next_obs = lineup.of_learners((before.obs, after.reward - (1 - shaping) * faded, after.final_obs))
        flags = trees.take((after.terminated, after.truncated, ~after.broken), lineup.learners[0])
        experience, tally = Experience(obs, action, log_prob, reward, next_obs, *flags), tally_step(after, lineup)
        if bench is None:
            return None, Rollout(experience, tally, None)
        bouts = trees.take(after, slice(lineup.pool_worlds))
        outcome = bouts.outcome[jnp.arange(lineup.pool_worlds), lineup.captains[: lineup.pool_worlds]]
        decided = bouts.done & ~bouts.broken
        verdicts = jnp.stack([outcome > 0, outcome == 0, outcome < 0]) & decided[None]
        results = jnp.stack([(verdicts & (bench.seats == seat)[None]).sum(axis=1) for seat in range(2)])
        tally["pool/score"] = Mean.of((outcome + 1) / 2, decided)
        return bench.start_bouts(bouts.done), Rollout(experience, tally, results)
