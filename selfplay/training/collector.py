"""Plays the worlds, and gathers the experience of the learner's players."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agents import Agent, Experience, Policy
from agents.networks.attention import Entities
from agents.networks.reductions import across_devices
from agents.rl.agent import Memories
from arena import AutoReset
from arena.utils import trees
from arena.wrappers.autoreset import AutoResetState
from selfplay.league.matchmaking import Matchmaking
from selfplay.league.opponents import ActiveOpponents
from selfplay.league.pool import Pool
from selfplay.league.settings import LeagueSettings
from selfplay.training.metric_sums import Mean, sum_step_metrics
from selfplay.training.state import Rollout, TrainState

_Carry = tuple[AutoResetState, ActiveOpponents | None, Memories | None]


@dataclasses.dataclass(frozen=True)
class Collector:
    env: AutoReset
    matchmaking: Matchmaking
    league: LeagueSettings
    agent: Agent
    anneal: tuple[str, ...]
    axis_name: str | None
    gathers_opponents: bool = False
    """Whether a rollout also holds the experience of the frozen players."""

    def collect(self, state: TrainState, policy: Policy, shaping: Float[Array, ""]) -> tuple[TrainState, Rollout]:
        """Plays this device's worlds.

        `shaping` is the weight that the annealed reward terms still have, from 1 to 0.
        """
        grouped = functools.partial(trees.split_axis, parts=len(state.group_keys))

        def draw_keys(key: Array) -> Array:
            return jax.random.split(jax.random.fold_in(key, state.iteration), 1 + self.agent.settings.unroll)

        def play(carry: _Carry, keys: Array) -> tuple[_Carry, Rollout]:
            worlds, opponents, memories = carry
            before = grouped(worlds)
            if memories is not None:
                memories = jax.vmap(functools.partial(self._remember, state.agent))(before, opponents, memories)
            act = functools.partial(self._act, policy)
            joint, log_prob, opponents = jax.vmap(act)(before, opponents, memories, keys)
            worlds = jax.vmap(self.env.step)(worlds, trees.merge_axes(joint))
            record = functools.partial(self._record, shaping)
            opponents, rollout = jax.vmap(record)(before, grouped(worlds), opponents, joint, log_prob)
            if memories is not None:
                ended = rollout.experience.terminated | rollout.experience.truncated
                memories = trees.select(ended, jax.tree.map(jnp.zeros_like, memories), memories)
            experience, frozen = trees.merge_axes((rollout.experience, rollout.opponents))
            return (worlds, opponents, memories), rollout.replace(experience=experience, opponents=frozen)

        keys = jax.vmap(draw_keys, out_axes=1)(state.group_keys)
        opponents = grouped(state.benches)
        if opponents is not None and state.pool is not None:
            opponents = jax.vmap(functools.partial(self._rotate, state.pool))(
                opponents, keys[0], grouped(state.worlds.done)
            )
        first = state.worlds, opponents, grouped(state.memories)
        (worlds, opponents, memories), rollout = jax.lax.scan(play, first, keys[1:])
        sums = jax.tree.map(lambda leaf: leaf.sum(axis=(0, 1)), rollout.tally)
        results = None
        if opponents is not None and state.pool is not None and rollout.results is not None:
            # Credit each active opponent's results to its slot in the pool, if it still has one.
            pool_serials = state.pool.serials.reshape(1, self.matchmaking.opponent_sets, 1, -1)
            in_slot = opponents.serials[..., None] == pool_serials
            by_seat = rollout.results.sum(axis=0)[..., None, :]
            results = trees.merge_axes(jnp.where(in_slot[..., None], by_seat, 0).sum(axis=(0, 2)))
        experience = rollout.experience.replace(memories=trees.repeat(state.memories, 1))
        sums, results = across_devices((sums, results), self.axis_name)
        rollout = Rollout(experience, sums, results, rollout.opponents)
        opponents, memories = trees.merge_axes((opponents, memories))
        return state.replace(worlds=worlds, benches=opponents, memories=memories), rollout

    def _rotate(self, pool: Pool, opponents: ActiveOpponents, key: Array, starting: Array) -> ActiveOpponents:
        rotate = functools.partial(ActiveOpponents.rotate, settings=self.league)
        return jax.vmap(rotate)(
            opponents, self._opponent_keys(key), self.matchmaking.by_opponent_set(starting), trees.stack(pool.parts())
        )

    def _opponent_keys(self, key: Array) -> Array:
        return jax.random.split(key) if self.matchmaking.frozen_roles else key[None]

    def _matchmaking_for(self, opponents: ActiveOpponents | None) -> Matchmaking:
        """The assignment of players in one group's current bouts."""
        if opponents is None or opponents.sides_swapped is None:
            return self.matchmaking
        return self.matchmaking.with_sides(opponents.sides_swapped[0])

    def _remember(
        self, agent_state: Any, worlds: AutoResetState, opponents: ActiveOpponents | None, memories: Memories
    ) -> Memories:
        return self.agent.remember(agent_state, memories, self._matchmaking_for(opponents).of_learners(worlds.obs))

    def _act(
        self,
        policy: Policy,
        worlds: AutoResetState,
        opponents: ActiveOpponents | None,
        memories: Memories | None,
        key: Array,
    ) -> tuple[Array, Array, ActiveOpponents | None]:
        """Returns one group's actions for all players, and the log-probabilities of the learner's actions.

        It also returns the active opponents, with their new memory.
        """
        learner_key, opponent_key = jax.random.split(key)
        matchmaking = self._matchmaking_for(opponents)
        obs = matchmaking.of_learners(worlds.obs)
        frozen = None
        distribution = policy.distribution(
            obs["state"], Entities.of(obs), None if memories is None else memories["actor"]
        )
        action = distribution.sample(learner_key)
        if opponents is not None:
            act = functools.partial(ActiveOpponents.act, beta=self.league.opponent_sampling)
            seen = trees.take(worlds.obs, matchmaking.frozen)
            if self.env.spaces.extra:  # Seeds may read other features than the learner does.
                seen |= {"state": opponents.policies.read(seen, self.env.spaces)}
            frozen, opponents = jax.vmap(act)(opponents, seen, self._opponent_keys(opponent_key))
        return matchmaking.join(action, frozen), distribution.log_prob(action), opponents

    def _record(
        self,
        shaping: Float[Array, ""],
        before: AutoResetState,
        after: AutoResetState,
        opponents: ActiveOpponents | None,
        joint: Array,
        log_prob: Array,
    ) -> tuple[ActiveOpponents | None, Rollout]:
        """Records one group's step.

        It also returns the active opponents, with finished bouts given to the incoming one.
        """
        matchmaking = self._matchmaking_for(opponents)
        faded = sum(term for name, term in after.reward_terms.items() if name in self.anneal)
        by_player = before.obs, joint, after.reward - (1 - shaping) * faded, after.final_obs

        def experience_of(seats: tuple[Any, ...], log_prob: Array) -> Experience:
            obs, action, reward, next_obs = trees.take(by_player, seats)
            flags = trees.take((after.terminated, after.truncated, ~after.broken), seats[0])
            return Experience(obs, action, log_prob, reward, next_obs, *flags)

        experience = experience_of(matchmaking.learners, log_prob)
        sums = sum_step_metrics(after, matchmaking)
        if opponents is None:
            return None, Rollout(experience, sums, None)
        outcome = after.outcome[jnp.arange(len(matchmaking.learner_seats)), matchmaking.learner_seats]
        outcome, done, decided = matchmaking.by_opponent_set((outcome, after.done, after.done & ~after.broken))
        results = jax.vmap(ActiveOpponents.count)(opponents, outcome, decided)
        sums["pool/score"] = Mean.of((outcome + 1) / 2, decided)
        seats = matchmaking.frozen_like_learners
        frozen = experience_of(seats, jnp.zeros(len(seats[0]))) if self.gathers_opponents else None
        return jax.vmap(ActiveOpponents.end_bouts)(opponents, done), Rollout(experience, sums, results, frozen)
