"""Playing the worlds, and gathering what the learner's players went through."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agents import Experience, Policy
from agents.networks.attention import Entities
from agents.networks.reductions import across_devices
from arena import AutoReset
from arena.utils import trees
from arena.wrappers.autoreset import AutoResetState
from selfplay.league.matchmaking import Matchmaking
from selfplay.league.opponents import ActiveOpponents
from selfplay.league.pool import Pool
from selfplay.league.settings import LeagueSettings
from selfplay.training.metric_sums import Mean, sum_step_metrics
from selfplay.training.state import Rollout, TrainState


@dataclasses.dataclass(frozen=True)
class Collector:
    env: AutoReset
    matchmaking: Matchmaking
    league: LeagueSettings
    unroll: int
    anneal: tuple[str, ...]
    axis_name: str | None

    def collect(self, state: TrainState, policy: Policy, shaping: Float[Array, ""]) -> tuple[TrainState, Rollout]:
        """Plays this device's worlds. `shaping` is what is left of the annealed reward terms."""
        grouped = functools.partial(trees.split_axis, parts=len(state.group_keys))

        def draw_keys(key: Array) -> Array:
            return jax.random.split(jax.random.fold_in(key, state.iteration), 1 + self.unroll)

        def play(carry: tuple[AutoResetState, ActiveOpponents | None], keys: Array) -> tuple[Any, Rollout]:
            worlds, benches = carry
            before = grouped(worlds)
            joint, action, log_prob = jax.vmap(functools.partial(self._act, policy))(before, benches, keys)
            worlds = jax.vmap(self.env.step)(worlds, trees.merge_axes(joint))
            record = functools.partial(self._record, shaping)
            benches, rollout = jax.vmap(record)(before, grouped(worlds), benches, action, log_prob)
            return (worlds, benches), rollout.replace(experience=trees.merge_axes(rollout.experience))

        keys = jax.vmap(draw_keys, out_axes=1)(state.group_keys)
        benches = grouped(state.benches)
        if benches is not None and state.pool is not None:
            benches = jax.vmap(functools.partial(self._rotate, state.pool))(
                benches, keys[0], grouped(state.worlds.done)
            )
        (worlds, benches), rollout = jax.lax.scan(play, (state.worlds, benches), keys[1:])
        tally = jax.tree.map(lambda leaf: leaf.sum(axis=(0, 1)), rollout.tally)
        results = None
        if benches is not None and state.pool is not None and rollout.results is not None:
            # From each bench's two seats to the slots that their opponents have in its pool, if they still have one.
            in_slot = benches.serials[..., None] == state.pool.serials.reshape(1, self.matchmaking.benches, 1, -1)
            by_seat = rollout.results.sum(axis=0)[..., None, :]
            results = trees.merge_axes(jnp.where(in_slot[..., None], by_seat, 0).sum(axis=(0, 2)))
        rollout = Rollout(rollout.experience, *across_devices((tally, results), self.axis_name))
        return state.replace(worlds=worlds, benches=trees.merge_axes(benches)), rollout

    def _rotate(self, pool: Pool, benches: ActiveOpponents, key: Array, starting: Array) -> ActiveOpponents:
        rotate = functools.partial(ActiveOpponents.rotate, settings=self.league)
        return jax.vmap(rotate)(
            benches, self._bench_keys(key), self.matchmaking.by_bench(starting), trees.stack(pool.parts())
        )

    def _bench_keys(self, key: Array) -> Array:
        return jax.random.split(key) if self.matchmaking.frozen_roles else key[None]

    def _matchmaking_for(self, benches: ActiveOpponents | None) -> Matchmaking:
        """Who controls which player in one group's bouts in progress."""
        if benches is None or benches.sides_swapped is None:
            return self.matchmaking
        return self.matchmaking.with_sides(benches.sides_swapped[0])

    def _act(
        self, policy: Policy, worlds: AutoResetState, benches: ActiveOpponents | None, key: Array
    ) -> tuple[Array, Array, Array]:
        """One group's actions for all players, and the learner's own with their log-probabilities."""
        learner_key, bench_key = jax.random.split(key)
        matchmaking = self._matchmaking_for(benches)
        obs = matchmaking.of_learners(worlds.obs)
        frozen = None
        distribution = policy.distribution(obs["state"], Entities.of(obs))
        action = distribution.sample(learner_key)
        if benches is not None:
            act = functools.partial(ActiveOpponents.act, beta=self.league.opponent_sampling)
            frozen = jax.vmap(act)(benches, trees.take(worlds.obs, matchmaking.frozen), self._bench_keys(bench_key))
        return matchmaking.join(action, frozen), action, distribution.log_prob(action)

    def _record(
        self,
        shaping: Float[Array, ""],
        before: AutoResetState,
        after: AutoResetState,
        benches: ActiveOpponents | None,
        action: Array,
        log_prob: Array,
    ) -> tuple[ActiveOpponents | None, Rollout]:
        """What one group's step taught, with results by seat, and its benches with ended bouts handed over."""
        matchmaking = self._matchmaking_for(benches)
        faded = sum(term for name, term in after.reward_terms.items() if name in self.anneal)
        obs, reward, next_obs = matchmaking.of_learners(
            (before.obs, after.reward - (1 - shaping) * faded, after.final_obs)
        )
        flags = trees.take((after.terminated, after.truncated, ~after.broken), matchmaking.learners[0])
        experience = Experience(obs, action, log_prob, reward, next_obs, *flags)
        tally = sum_step_metrics(after, matchmaking)
        if benches is None:
            return None, Rollout(experience, tally, None)
        outcome = after.outcome[jnp.arange(len(matchmaking.captains)), matchmaking.captains]
        outcome, done, decided = matchmaking.by_bench((outcome, after.done, after.done & ~after.broken))
        results = jax.vmap(ActiveOpponents.count)(benches, outcome, decided)
        tally["pool/score"] = Mean.of((outcome + 1) / 2, decided)
        return jax.vmap(ActiveOpponents.end_bouts)(benches, done), Rollout(experience, tally, results)
