"""One stage of training, written as pure functions of one state."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import psutil
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Float

import arena
from agents import AGENTS, Policy
from agents.io.storage import StoredPolicy
from agents.policies import beta, growing
from agents.policies.controller import Controller
from agents.policies.stacking import Stacked
from agents.registry import agent_settings
from agents.rl.agent import Metrics
from agents.rl.roles import EachRole
from arena.engines import FEW_WORLDS, resolve_engine
from arena.utils.errors import DohyoError
from selfplay.config.config import Config
from selfplay.config.recipes import Recipe, resolve
from selfplay.evaluation.episodes import worlds_for
from selfplay.league.matchmaking import Matchmaking
from selfplay.league.opponents import ActiveOpponents
from selfplay.league.pool import Pool
from selfplay.store import parents
from selfplay.store.players import fit, load_trained, showing_for, warn_of_changes
from selfplay.training.collector import Collector
from selfplay.training.engines import engine_for_judging, make_on_all_hosts
from selfplay.training.sharding import call_sharded
from selfplay.training.state import AXIS, ROLLOUT_LAYOUT, STATE_LAYOUT, WHOLE, Rollout, TrainState
from selfplay.utils import devices

T = TypeVar("T")
_MAX_PERIOD = 2**31 - 1  # The state counts iterations in 32 bits.
_log = logging.getLogger("dohyo")


class Trainer:
    """Provides `init`, `collect` and `update` for one stage of a recipe.

    A one-player task is treated as a game with no opponent.

    If `seeds` and `controller` are given, they replace the policies that `league.seeds` and `control.controller` name.
    `motion` does the same for the clips that the task or the agent names.
    """

    _gathers_opponents = False

    def __init__(
        self,
        config: Config | Recipe,
        stage: int = -1,
        seeds: Sequence[StoredPolicy] | None = None,
        controller: StoredPolicy | None = None,
        motion: str | None = None,
    ) -> None:
        init_from = None
        parent = None
        if not isinstance(config, Config):
            init_from = parents.named_in(config)
            parent = parents.load(init_from, config) if init_from else None
            config, stage = _resolve_stage(config, stage, parent)
            if config.stages[stage].variants:
                _log.warning("A Trainer plays only the stage's own task. To train in its variants too, use `train`.")
        self._parent = parent.policy if parent else None
        self.stage = range(len(config.stages))[stage]
        self._stage = config.stages[stage]
        self._groups = config.league.groups or 1
        task = config.stage_task(stage)
        agent = agent_settings(config.stage_agent(stage))
        self.motion = motion
        self._named = {"motion": task["motion"]} if motion and "motion" in task else {}
        self._task_settings = task | dict.fromkeys(self._named, motion)
        self.task = make_on_all_hosts(config.engine, self._most_worlds(config), self._task_settings)
        engine = self.task.engine_name or resolve_engine(config.engine, FEW_WORLDS)
        self.config = config = config.model_copy(update={"engine": engine})
        self.mesh = Mesh(devices.for_groups(self._groups, self.task.engine_name), (AXIS,))
        if engine == "simd":
            devices.warn_of_idle_cores()
        self._axis = AXIS if self.mesh.size > 1 else None
        self.shown = AGENTS[agent.name].wrap(self.task, agent, motion)
        """The task, wrapped with anything more that the agent needs to observe."""
        self._check_motion()
        self.controller = self._fit_controller(controller) if config.control.controller else None
        if init_from and parent:
            parents.check_controllers(str(parents.name_of(init_from)), parent.controller, self.controller)
        self._matchmaking = Matchmaking(self.task, config.num_envs // self._groups, config.league.self_play_share)
        seeds = [load_trained(name) for name in config.league.seeds] if seeds is None else seeds
        self.shown = showing_for(self.shown, self.controller, [seed.policy for seed in seeds if self.has_pool])
        self._env = arena.AutoReset(Stacked(self.shown, self.controller) if self.controller else self.shown)
        self.spaces = self._env.task.spaces
        """The spaces that the learner sees. With a controller, its actions are commands and not the task's actions."""
        beta.check(config.league.opponent_sampling, self.spaces.discrete)
        self.snapshot_period = config.iterations(config.league.snapshot_every)
        self._learners = len(self._matchmaking.learners[0]) * self._groups
        self.agent = AGENTS[agent.name](agent, self.spaces)
        if self._matchmaking.frozen_roles:
            self.agent = EachRole(self.agent, self._matchmaking.learner_roles.tolist())
        self._collector = Collector(
            self._env,
            self._matchmaking,
            config.league,
            self.agent,
            self._stage.anneal,
            self._axis,
            self._gathers_opponents,
        )
        self._check_memory()
        self._check_periods()
        self.seeds = self._fit_seeds(seeds) if self.has_pool and seeds else []

    @property
    def has_pool(self) -> bool:
        return self._matchmaking.pool_worlds > 0

    @functools.cached_property
    def evaluation_task(self) -> arena.Task:
        """The task for evaluations. As a rule it runs on `native`, to avoid compiling for a few worlds."""
        episodes = self.config.evaluation.episodes
        engine = engine_for_judging(self.config.engine, episodes)
        settings = self.task.settings.for_evaluation()
        if self.task.engine_name in (None, engine) and settings == self.task.settings:
            return self.task
        return arena.make(engine=engine, max_worlds=worlds_for(episodes), **settings.to_dict())

    def init(self, key: Array, parent: Policy | None = None) -> TrainState:
        """The initial state. Its policy starts from the weights of `parent`, or else of the recipe's `init_from`."""
        agent_key, worlds_key, groups_key, key = jax.random.split(key, 4)
        agent = self.agent.init(agent_key, self._parent if parent is None else parent)
        worlds = jax.vmap(self._env.reset)(jax.random.split(worlds_key, self.config.num_envs))
        group_keys = jax.random.split(groups_key, self._groups)
        state = TrainState(agent, None, worlds, None, group_keys, key, jnp.zeros((), jnp.int32))
        state = state.replace(memories=self.agent.blank_memories(self._learners))
        if not self.has_pool:
            return state
        first = self.policy(state) if self.config.league.snapshots or not self.seeds else None
        return self.with_pool(state, self.new_pool(first))

    def new_pool(self, first: Policy | None) -> Pool:
        """A new pool that holds the seeds, and then `first`."""
        return Pool.create(self.config.league.pool_size, self.seeds, first, self._matchmaking.frozen_roles)

    def with_pool(self, state: TrainState, pool: Pool) -> TrainState:
        """The state with another pool, whose newest member takes over the bouts in progress."""
        return state.replace(pool=pool, benches=ActiveOpponents.create(pool, self._groups, self._matchmaking))

    def collect(self, state: TrainState) -> tuple[TrainState, Rollout]:
        """Plays `agent.unroll` steps in every world."""
        return self._run(self._collect, (STATE_LAYOUT,), (STATE_LAYOUT, ROLLOUT_LAYOUT), state)

    def update(self, state: TrainState, rollout: Rollout) -> tuple[TrainState, Metrics]:
        """Learns from a rollout, and takes a snapshot if one is due. A metric with nothing to average is NaN."""
        update = functools.partial(self._update, axis_name=self._axis)
        return self._run(update, (STATE_LAYOUT, ROLLOUT_LAYOUT), (STATE_LAYOUT, WHOLE), state, rollout)

    def iterate(self, state: TrainState) -> tuple[TrainState, Metrics]:
        """Runs `collect`, and then `update`."""
        return self.update(*self.collect(state))

    def compile(self) -> Callable[[TrainState], tuple[TrainState, Metrics]]:
        """Returns a jitted `iterate` that donates its argument and keeps the state sharded as `shardings` says."""
        collect, update = self.compile_halves()
        return lambda state: update(*collect(state))

    def compile_halves(
        self,
    ) -> tuple[Callable[..., tuple[TrainState, Rollout]], Callable[..., tuple[TrainState, Metrics]]]:
        """Returns `collect` and `update`, jitted as `compile` runs them.

        They are two programs, because JAX won't cache a program with a callback, which `collect` has on `native`.
        """
        options = devices.run_often() if self.task.engine_name == "simd" else None
        jit = functools.partial(
            jax.jit, donate_argnums=0, out_shardings=(self.shardings, None), compiler_options=options
        )
        if self._axis is None or not devices.are_cores_of_one_host():
            return jit(self.collect), jit(self.update)
        # Devices that share a CPU would each repeat the optimiser's work. One device's threads share it instead.
        update = jax.jit(functools.partial(self._update, axis_name=None), compiler_options=options)

        def update_on_one_device(state: TrainState, rollout: Rollout) -> tuple[TrainState, Metrics]:
            learner = state.replace(worlds=None, benches=None, group_keys=None, memories=None)
            with jax.default_matmul_precision(self.config.matmul_precision):
                learner, metrics = update(*jax.device_put((learner, rollout), self.mesh.devices[0]))
            learner = jax.device_put(learner, self.shardings.agent)
            return state.replace(agent=learner.agent, pool=learner.pool, iteration=learner.iteration), metrics

        return jit(self.collect), update_on_one_device

    def policy(self, state: TrainState) -> Policy:
        """The learner's current policy."""
        return self.agent.policy(state.agent)

    def store(self, policy: Policy, step: int) -> StoredPolicy:
        """The policy with everything that it needs to play.

        The start-state buffer is for training, so it is left out.
        """
        settings = {key: value for key, value in self.task.settings.to_dict().items() if key != "bank"}
        return StoredPolicy(policy, settings | self._named, step, self.controller)

    @property
    def shardings(self) -> TrainState:
        """The sharding of each part of the state. Worlds are split between devices, and the rest is replicated."""
        return jax.tree.map(functools.partial(NamedSharding, self.mesh), STATE_LAYOUT)

    def _most_worlds(self, config: Config) -> int:
        """The most worlds that one call will step. It is raised so that `auto` picks a compiled engine for training."""
        each = config.num_envs // len(devices.for_groups(self._groups, resolve_engine(config.engine)))
        return max(each, worlds_for(config.evaluation.episodes), FEW_WORLDS + 1 if config.engine == "auto" else 1)

    def _check_motion(self) -> None:
        """Refuses an `agent.motion` that no stage would use, because every stage's task has clips of its own."""
        config = self.config
        all_have_clips = all("motion" in config.stage_task(stage) for stage in range(len(config.stages)))
        if self.shown is not self.task and config.agent.get("motion") and all_have_clips:
            name = self.task.settings.name
            raise DohyoError(f"The task {name!r} has clips of its own. Set task.motion, and not agent.motion.")

    def _fit_controller(self, named: StoredPolicy | None) -> Controller:
        name = self.config.control.controller
        named = named or load_trained(name)
        controller = self.config.control.build(named)
        try:
            controller.spaces(showing_for(self.task, controller).spaces)
        except DohyoError as error:
            raise DohyoError(f"{name} can't be the controller in {self.task.settings.name}: {error}") from None
        warn_of_changes(name, named, self.task)
        return controller

    def _fit_seeds(self, seeds: Sequence[StoredPolicy]) -> list[Policy]:
        league = self.config.league
        for name, seed in zip(league.seeds, seeds, strict=True):
            ours = self.controller
            theirs = seed.controller
            if not (ours.is_same(theirs) if ours and theirs else ours is theirs):
                raise DohyoError(f"A pool's policies share the run's controller, or its lack of one. {name} doesn't.")
        policies = [fit(name, seed, self.task) for name, seed in zip(league.seeds, seeds, strict=True)]
        spaces = self.spaces.merged()
        policies = [policy.adapt(spaces) for policy in policies]
        if league.snapshots or league.exploiters.share:
            own = jax.eval_shape(lambda key: self.agent.policy(self.agent.init(key)), jax.random.PRNGKey(0))
            holder = growing.with_room_for(policies, jax.tree.map(jnp.zeros_like, own).adapt(spaces))
        else:
            holder = growing.smallest_holder(policies)
        return [
            growing.grow(policy, holder, f"A pool holds networks of one shape, and the seed {name}")
            for name, policy in zip(league.seeds, policies, strict=True)
        ]

    def _check_memory(self) -> None:
        """Refuses a rollout whose observations alone would not fit in memory."""
        obs = jax.eval_shape(self.shown.reset, jax.random.PRNGKey(0)).obs
        per_player = sum(leaf.size * leaf.dtype.itemsize for leaf in obs.values()) / self.task.num_players
        needed = 2 * self._learners * self.agent.settings.unroll * per_player
        limit = (self.mesh.local_devices[0].memory_stats() or {}).get("bytes_limit")
        available = limit * self.mesh.size if limit else psutil.virtual_memory().total * jax.process_count()
        if needed > available:
            raise DohyoError(
                f"A rollout needs over {needed / 1e9:,.0f} GB of memory, and there are {available / 1e9:,.0f}."
                " Lower num_envs or agent.unroll."
            )

    def _check_periods(self) -> None:
        """Refuses snapshots, or exploiters' turns, that are too far apart for the iteration counter."""
        exploiters = self.config.league.exploiters
        periods = {"league.snapshot_every": self.snapshot_period}
        if exploiters.share:
            periods["league.exploiters.turns"] = self.config.iterations(self._stage.steps) // exploiters.turns
        for setting, period in periods.items():
            if self.has_pool and period > _MAX_PERIOD:
                raise DohyoError(
                    f"The pool would wait {period:,} iterations for each new opponent, and the limit is"
                    f" {_MAX_PERIOD:,}. Lower total_steps, or set {setting}."
                )

    def _run(self, function: Callable[..., T], in_specs: Any, out_specs: Any, *args: Any) -> T:
        with jax.default_matmul_precision(self.config.matmul_precision):
            if self._axis is None:
                return function(*args)
            return call_sharded(function, self.mesh, in_specs, out_specs, *args)

    def _collect(self, state: TrainState) -> tuple[TrainState, Rollout]:
        return self._collector.collect(state, self.policy(state), self._shaping(state))

    def _update(self, state: TrainState, rollout: Rollout, axis_name: str | None) -> tuple[TrainState, Metrics]:
        key = jax.random.fold_in(state.key, state.iteration)
        if axis_name is not None:
            key = jax.random.fold_in(key, jax.lax.axis_index(axis_name))
        agent, learning = self.agent.update(state.agent, rollout.experience, key, self._progress(state), axis_name)
        metrics = {f"agent/{name}": value for name, value in learning.items()}
        metrics |= {name: mean.value for name, mean in rollout.tally.items()}
        metrics["physics/broken"] = rollout.tally["physics/broken"].total
        if self._stage.anneal:
            metrics["shaping"] = self._shaping(state)
        pool = state.pool
        iteration = state.iteration + 1
        if pool is not None and rollout.results is not None:
            pool = self._update_pool(pool, rollout.results, self.agent.policy(agent), iteration)
            metrics |= {"pool/size": pool.parts()[0].filled.sum(), "pool/rating": pool.learner_rating}
        return state.replace(agent=agent, pool=pool, iteration=iteration), metrics

    def _update_pool(self, pool: Pool, results: Array, policy: Policy, iteration: Array) -> Pool:
        league = self.config.league
        pool = pool.record(results, fade=0.5 ** (1 / (league.half_life * self.snapshot_period)), elo_k=league.elo_k)
        if not league.snapshots:
            return pool
        add = functools.partial(pool.add, policy, iteration, delta=league.expired_share)
        return jax.lax.cond(iteration % self.snapshot_period == 0, add, lambda: pool)

    def _progress(self, state: TrainState) -> Float[Array, ""]:
        """The share of the stage's planned length that is done, from 0 to 1. It stays at 1 if the run is extended."""
        return jnp.minimum(state.iteration.astype(jnp.float32) / float(self.config.iterations(self._stage.steps)), 1.0)

    def _shaping(self, state: TrainState) -> Float[Array, ""]:
        """The weight that the annealed reward terms still have, from 1 to 0."""
        span = self._stage.anneal_share
        progress = self._progress(state)
        return jnp.where(progress < span, 1 - progress / max(span, 1e-9), 0.0)


def _resolve_stage(recipe: Recipe, stage: int, parent: StoredPolicy | None) -> tuple[Config, int]:
    """The config that `train` would make, and the index in it of the recipe's `stage`. A parent can skip stages."""
    config = resolve(recipe, parent=parent)
    count = len(recipe.get("stages") or config.stages)
    place = range(count)[stage] - (count - len(config.stages))
    if place < 0:
        raise DohyoError(
            f"Stage {stage} is skipped, because init_from names a policy that was trained in a later stage's task."
            " Choose a later stage, or start from scratch with init_from=''."
        )
    return config, place
