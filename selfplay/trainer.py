"""One stage of training, as pure functions over one state."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import psutil
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Float

import arena
from agents import AGENTS, Policy
from agents.agent import Metrics
from agents.registry import agent_settings
from arena import trees
from arena.errors import DohyoError
from selfplay.bench import Bench
from selfplay.collector import Collector
from selfplay.config import Config
from selfplay.episodes import worlds_for
from selfplay.lineup import Lineup
from selfplay.pool import Pool
from selfplay.recipes import Recipe, resolve
from selfplay.state import AXIS, ROLLOUT_LAYOUT, STATE_LAYOUT, WHOLE, Rollout, TrainState

T = TypeVar("T")


class Trainer:
    """`init`, `collect` and `update` for one stage of a recipe. A one-player task is a game with no opponent."""

    def __init__(self, config: Config | Recipe, stage: int = -1) -> None:
        self.config = config = config if isinstance(config, Config) else resolve(config)
        self._stage, self._groups = config.stages[stage], config.league.groups or 1
        devices = jax.devices()[: math.gcd(self._groups, jax.device_count())]
        self.mesh = Mesh(devices, (AXIS,))
        self._axis = AXIS if len(devices) > 1 else None
        worlds = max(config.num_envs // len(devices), worlds_for(config.evaluation.episodes))
        self.task = arena.make(engine=config.engine, max_worlds=worlds, **config.stage_task(stage))
        self.agent = AGENTS[config.agent["name"]](agent_settings(config.agent), self.task.spaces)
        self.snapshot_period = config.iterations(config.league.snapshot_every)
        self._env = arena.AutoReset(self.task)
        self._lineup = Lineup(self.task, config.num_envs // self._groups, config.league.self_play_share)
        self._collector = Collector(
            self._env, self._lineup, config.league, self.agent.settings.unroll, self._stage.anneal, self._axis
        )
        self._check_memory()

    def init(self, key: Array, parent: Policy | None = None) -> TrainState:
        """A first state. With `parent`, the policy starts from its weights."""
        agent_key, worlds_key, groups_key, key = jax.random.split(key, 4)
        agent = self.agent.init(agent_key, parent)
        pool = benches = None
        if self._lineup.pool_worlds:
            pool = Pool.create(self.agent.policy(agent), self.config.league.pool_size)
            benches = trees.repeat(Bench.create(pool, self._lineup.pool_worlds), self._groups)
        worlds = jax.vmap(self._env.reset)(jax.random.split(worlds_key, self.config.num_envs))
        group_keys = jax.random.split(groups_key, self._groups)
        return TrainState(agent, pool, worlds, benches, group_keys, key, jnp.zeros((), jnp.int32))

    def collect(self, state: TrainState) -> tuple[TrainState, Rollout]:
        """Plays `agent.unroll` steps in every world."""
        return self._run(self._collect, (STATE_LAYOUT,), (STATE_LAYOUT, ROLLOUT_LAYOUT), state)

    def update(self, state: TrainState, rollout: Rollout) -> tuple[TrainState, Metrics]:
        """Learns from a rollout, and takes a snapshot if one is due. A metric with nothing to average is NaN."""
        return self._run(self._update, (STATE_LAYOUT, ROLLOUT_LAYOUT), (STATE_LAYOUT, WHOLE), state, rollout)

    def iterate(self, state: TrainState) -> tuple[TrainState, Metrics]:
        return self.update(*self.collect(state))

    def compile(self) -> Callable[[TrainState], tuple[TrainState, Metrics]]:
        """`iterate`, jitted so that it consumes its argument and keeps the state where `shardings` puts it.

        It is two programs because JAX won't cache one with a callback, as `collect` has on `native`.
        """
        jit = functools.partial(jax.jit, donate_argnums=0, out_shardings=(self.shardings, None))
        collect, update = jit(self.collect), jit(self.update)
        return lambda state: update(*collect(state))

    def policy(self, state: TrainState) -> Policy:
        return self.agent.policy(state.agent)

    @property
    def shardings(self) -> TrainState:
        """Where each part of the state belongs: worlds are split between devices, and the rest is on all."""
        return jax.tree.map(functools.partial(NamedSharding, self.mesh), STATE_LAYOUT)

    def _check_memory(self) -> None:
        """Refuses a rollout whose observations alone, before and after each step, can't fit."""
        learners = len(self._lineup.learners[0]) * self._groups
        needed = 2 * 4 * learners * self.agent.settings.unroll * len(self.task.spaces.features)
        limit = (self.mesh.devices[0].memory_stats() or {}).get("bytes_limit")
        available = limit * self.mesh.size if limit else psutil.virtual_memory().total
        if needed > available:
            raise DohyoError(
                f"A rollout needs over {needed / 1e9:,.0f} GB of memory, and there are {available / 1e9:,.0f}."
                " Lower num_envs or agent.unroll."
            )

    def _run(self, function: Callable[..., T], in_specs: Any, out_specs: Any, *args: Any) -> T:
        if self._axis is not None:
            # MJX and the callback don't say how their values vary across devices, so reductions are explicit.
            function = jax.shard_map(function, mesh=self.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)
        with jax.default_matmul_precision(self.config.matmul_precision):
            return function(*args)

    def _collect(self, state: TrainState) -> tuple[TrainState, Rollout]:
        return self._collector.collect(state, self.policy(state), self._shaping(state))

    def _update(self, state: TrainState, rollout: Rollout) -> tuple[TrainState, Metrics]:
        key = jax.random.fold_in(state.key, state.iteration)
        if self._axis is not None:
            key = jax.random.fold_in(key, jax.lax.axis_index(self._axis))
        agent, learning = self.agent.update(state.agent, rollout.experience, key, self._progress(state), self._axis)
        metrics = {f"agent/{name}": value for name, value in learning.items()}
        metrics |= {name: mean.value for name, mean in rollout.tally.items()}
        metrics["physics/broken"] = rollout.tally["physics/broken"].total
        if self._stage.anneal:
            metrics["shaping"] = self._shaping(state)
        pool, iteration = state.pool, state.iteration + 1
        if pool is not None and rollout.results is not None:
            pool = pool.replace(games=pool.games + rollout.results.count, score=pool.score + rollout.results.total)
            due = iteration % self.snapshot_period == 0
            pool = jax.lax.cond(due, Pool.add, lambda pool, _: pool, pool, self.agent.policy(agent))
            metrics["pool/size"] = jnp.sum(pool.serials >= 0)
        return state.replace(agent=agent, pool=pool, iteration=iteration), metrics

    def _progress(self, state: TrainState) -> Float[Array, ""]:
        """From 0 to 1 over the stage as it was planned. An extension stays at 1."""
        return jnp.minimum(state.iteration.astype(jnp.float32) / float(self.config.iterations(self._stage.steps)), 1.0)

    def _shaping(self, state: TrainState) -> Float[Array, ""]:
        """What is left of the annealed reward terms."""
        span, progress = self._stage.anneal_share, self._progress(state)
        return jnp.where(progress < span, 1 - progress / max(span, 1e-9), 0.0)
