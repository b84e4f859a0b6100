"""The training loop. It calls the jitted iteration, and does all of a run's I/O."""

import contextlib
import logging
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from signal import SIGINT
from typing import Any, NoReturn, Protocol

import jax
from jaxtyping import Array

import arena
from agents import Policy
from agents.io import storage
from agents.io.storage import StoredPolicy
from agents.policies.beta import temper
from agents.policies.policy import Player
from agents.policies.stacking import stack
from agents.rl.agent import Metrics
from arena.engines import UnsupportedError
from arena.utils.errors import DohyoError
from selfplay.config.config import Config
from selfplay.config.recipes import Recipe
from selfplay.evaluation.episodes import play
from selfplay.report import close_run
from selfplay.run.opening import Plan, commit_plan, plan_run
from selfplay.run.pool_history import PoolHistory
from selfplay.store import motions
from selfplay.store.checkpoint import Checkpoint
from selfplay.store.checkpoints import checkpoints_in
from selfplay.store.folder import Record, RunFolder, require_finite
from selfplay.store.locks import Claim, locked
from selfplay.store.logs import Hook, Logs, Row
from selfplay.store.parents import Parent
from selfplay.store.players import load_player, log_lost_features
from selfplay.training.engines import engine_for_judging
from selfplay.training.exploiters import League
from selfplay.training.metric_sums import require_finite_rewards
from selfplay.training.mixture import Mixture
from selfplay.training.state import TrainState
from selfplay.training.trainer import Trainer
from selfplay.utils import devices, hosts
from selfplay.utils.files import PathLike
from selfplay.utils.signals import Stopped, deferred_signals
from selfplay.workers.broker import Broker
from selfplay.workers.learner import InterruptedWaitError, Learner

_HOOK_FAILED = 2**16  # Hosts send this in place of a signal's number when a hook has failed.
_OTHER_TURN = re.compile(r"^(exploiter|variant_\d+)/")
_log = logging.getLogger("dohyo")


def train(
    recipe: Recipe,
    workdir: PathLike,
    init_from: Parent | None = None,
    hooks: Sequence[Hook] = (),
    redis: str | None = None,
) -> int:
    """Trains a recipe in `workdir`, or resumes the run that is there, and returns the last step.

    `init_from` is a `Policy` to start from, or the name of one. Each hook is called with every row of `metrics.jsonl`.
    If `redis` is the URL of a Redis server, workers collect the rollouts.

    On Ctrl-C or SIGTERM, this saves the run and raises `KeyboardInterrupt`. If a hook raises an exception, this saves
    the run and then raises that exception.
    """
    devices.split_cores()
    folder = RunFolder(workdir)
    broker = Broker(redis) if redis else None
    with locked(folder.path), deferred_signals() as signals, _explaining_memory(), hosts.explaining_loss():
        run = _Run(folder, plan_run(folder, recipe, init_from), signals, broker)
        steps = run.finish(hooks)
    config = run.config
    if config.report and hosts.is_first() and (steps or not folder.report.exists()):
        close_run(folder.path, engine_for_judging(config.engine))
    with hosts.explaining_loss():
        hosts.meet()  # JAX gives up on a host that exits long after the others.
    return steps.stop


class _Routine(Protocol):
    """Runs a stage's iterations. It is a `Trainer`, a `League`, a `Mixture`, or a `Learner` fed by workers."""

    def init(self, key: Array, parent: Policy | None = None) -> TrainState: ...

    def compile(self) -> Callable[[TrainState], tuple[TrainState, Metrics]]: ...

    @property
    def shardings(self) -> TrainState: ...


class _Run:
    def __init__(self, folder: RunFolder, plan: Plan, signals: list[int], broker: Broker | None) -> None:
        self._clock_zero = time.monotonic()
        self._step = 0
        self._saved_step = 0
        self._folder = folder
        self._signals = signals
        self._broker = broker
        self._claim = Claim(folder.path)
        # Every stage is built now, so that a mistake in the last one is found before training starts.
        self._trainers = _build_trainers(folder, plan, plan.record.config)
        self.config = config = self._trainers[0].config
        plan = plan._replace(record=plan.record._replace(config=config))
        self._checkpoints = checkpoints_in(folder.checkpoints, config.keep_checkpoints)
        self._logs: Logs | None = None
        if (plan.seeds or config.league.exploiters.share) and not any(trainer.has_pool for trainer in self._trainers):
            raise DohyoError("league.seeds and league.exploiters need a game, and no stage of this recipe is one.")
        self._routines = [self._routine(trainer, plan) for trainer in self._trainers]
        self._opponents = [self._evaluation_opponent(trainer, plan.record) for trainer in self._trainers]
        checkpoint = self._checkpoints.restore()
        if not hosts.agree_on(f"{config.to_dict()} {checkpoint and checkpoint.step}"):
            raise DohyoError("The hosts differ in their config or their checkpoints. Give all one command and folder.")
        self._state = self._resume(checkpoint) if checkpoint else self._begin(plan.parent)
        self._pool_history = PoolHistory(
            folder, self._claim, config.stage_at(self._step) if checkpoint else -1, self._step
        )
        hosts.meet()  # Every host must have read the folder before the first host writes to it.
        commit_plan(folder, plan, [trainer.shown for trainer in self._trainers])

    def finish(self, hooks: Sequence[Hook]) -> range:
        """Trains to the end of the run, and returns the range of steps that it trained."""
        config = self.config
        began = self._step
        end = self.config.boundaries[-1]
        path = self._folder.path
        _log.info("%s", _describe(config, self._trainers[0].mesh.size))
        if self._step >= end:
            _log.info("%s is finished. Extend it with --config.total_steps, or choose another --workdir.", path)
            return range(began, began)
        _log.info("%s %s", f"Resuming from step {self._step:,} in" if self._step else "Training in", path)
        self._claim.take()
        with Logs(self._folder, self._step, end) if hosts.is_first() else contextlib.nullcontext() as self._logs:
            first = config.stage_at(self._step)
            for stage in range(first, len(config.stages)):
                if stage > first:
                    self._state = self._init(stage, self._policy().policy)
                self._train_stage(stage, hooks)
        if self._broker is not None:
            self._broker.announce_end()
        return range(began, self._step)

    def _routine(self, trainer: Trainer, plan: Plan) -> _Routine:
        has_exploiters = trainer.has_pool and self.config.league.exploiters.share
        if self.config.stages[trainer.stage].variants:
            if has_exploiters or self._broker is not None:
                raise DohyoError(
                    "A stage with variants can't have league.exploiters or workers. Set its variants to []."
                )
            return Mixture(trainer, plan.seeds, plan.controller)
        if self._broker is not None:
            return Learner(trainer, self._broker, lambda: bool(self._signals), plan.record.pretrained_versions)
        return League(trainer, plan.controller) if has_exploiters else trainer

    def _begin(self, parent: StoredPolicy | None) -> TrainState:
        if self._folder.latest_policy.exists():
            raise DohyoError(
                f"The run in {self._folder.path} has lost its checkpoints, so it can't go on. Its policies still play,"
                " and --init_from with another --workdir carries one into a new run."
            )
        if parent is not None:
            log_lost_features(parent.policy, self._trainers[0].spaces)
        state = self._init(0, parent.policy if parent else None)
        policy = self._trainers[0].policy(state)
        # This raises now if a stage can't start from the policy of the stage before.
        for trainer in self._trainers[1:]:
            agent = jax.eval_shape(trainer.agent.init, jax.random.PRNGKey(0), policy)
            policy = jax.eval_shape(trainer.agent.policy, agent)
        return state

    def _resume(self, checkpoint: Checkpoint) -> TrainState:
        self._step = self._saved_step = checkpoint.step
        self._clock_zero -= checkpoint.wall_seconds
        routine = self._routines[self.config.stage_at(self._step)]
        state = checkpoint.state(like=jax.eval_shape(routine.init, jax.random.PRNGKey(0)))
        self._state = hosts.spread(state, routine.shardings)
        # The process was killed after writing the checkpoint, but before writing its policy.
        if self._folder.latest_step() < self._step:
            self._folder.write_policy(self._folder.latest_policy, self._policy())
        elif (last := storage.load(self._folder.latest_policy)).step == self._step:
            # A checkpoint's weights are matched by position, and only a policy file has their names.
            ours = self._policy().policy
            if (last.policy.features, last.policy.actions) != (ours.features, ours.actions):
                raise DohyoError(
                    f"The task's features or actions have changed since {self._folder.path} was saved, so it can't go"
                    " on. --init_from with another --workdir carries its policy into a new run."
                )
        return self._state

    def _init(self, stage: int, parent: Policy | None) -> TrainState:
        routine = self._routines[stage]
        key = jax.random.fold_in(jax.random.PRNGKey(self.config.seed), stage)
        init = jax.jit(routine.init, out_shardings=routine.shardings, compiler_options=devices.run_once())
        return init(*jax.device_get((key, parent)))

    def _train_stage(self, stage: int, hooks: Sequence[Hook]) -> None:
        config = self.config
        trainer = self._trainers[stage]
        iterate = self._routines[stage].compile()
        start, end = config.boundaries[stage : stage + 2]

        def due(every: int) -> bool:
            return every > 0 and (self._step == end or self._step % every < config.batch_steps)

        self._follow_pool(trainer)
        while self._step < end:
            began = time.monotonic()
            try:
                self._state, metrics = iterate(self._state)
            except InterruptedWaitError:
                self._stop(self._signals[0])
            values = {name: value.item() for name, value in jax.device_get(metrics).items()}
            self._check_rewards(values)
            rate = config.batch_steps / (time.monotonic() - began)
            self._step += config.batch_steps
            if due(config.evaluation.every):
                values |= self._evaluate(stage)
            row = {"step": self._step, "task": trainer.task.settings.name, "stage": stage}
            row |= {"wall_seconds": self._wall_seconds, "steps_per_second": rate}
            row |= {name: value for name, value in values.items() if math.isfinite(value)}
            failure = self._log_row(row, hooks)
            if self._step == end or (self._step - start) // config.batch_steps % trainer.snapshot_period == 0:
                self._claim.check()
                self._folder.write_policy(self._folder.snapshot(self._step), self._policy())
            self._follow_pool(trainer)
            if due(config.checkpoint_every):
                self._save()
            reason = hosts.largest(next(iter(self._signals), 0) if failure is None else _HOOK_FAILED)
            if reason == _HOOK_FAILED:
                self._fail(failure or DohyoError("A hook failed on the first host."))
            if reason and self._step < config.boundaries[-1]:
                self._stop(reason)

    def _check_rewards(self, metrics: dict[str, float]) -> None:
        own = {_OTHER_TURN.sub("", name): value for name, value in metrics.items()}
        # If every step broke, the terms' means are NaN only because there was nothing to average.
        if own.get("physics/broken", 0) < self.config.num_envs * self.config.agent["unroll"]:
            require_finite_rewards(own)

    def _log_row(self, row: Row, hooks: Sequence[Hook]) -> BaseException | None:
        """Gives the row to the run's logs and to every hook. Returns the first exception that a hook raised."""
        if self._logs is None:
            return None
        self._logs(row)
        failure = None
        for hook in hooks:
            try:
                hook(dict(row))
            except BaseException as error:  # This includes a hook's `sys.exit()`.
                if isinstance(error, KeyboardInterrupt) and SIGINT in self._signals:
                    raise  # A second Ctrl-C doesn't wait.
                failure = failure or error
        return failure

    def _follow_pool(self, trainer: Trainer) -> None:
        if self._state.pool is not None:
            self._pool_history.follow(trainer, self._state.pool, self._wall_seconds)

    def _fail(self, error: BaseException) -> NoReturn:
        if self._saved_step < self._step:
            self._save()
        hosts.meet()  # No host exits before the first has finished writing.
        error.add_note(f"The run is saved at step {self._step:,}, and the same command resumes it.")
        raise error

    def _stop(self, signal: int) -> NoReturn:
        if self._saved_step < self._step:
            self._save()
        raise Stopped(signal, self._step)

    def _save(self) -> None:
        """Saves the logs, then the checkpoint, then the policy. In this order, a resume skips no log or snapshot."""
        policy = self._policy()
        self._claim.check()
        if self._logs is not None:
            self._logs.publish()
        self._pool_history.save()
        self._checkpoints.save(Checkpoint.of(self._state, self._step, self._wall_seconds))
        self._folder.write_policy(self._folder.latest_policy, policy)
        self._saved_step = self._step

    def _policy(self) -> StoredPolicy:
        trainer = self._trainers[self.config.stage_at(self._step)]
        policy = jax.device_get(trainer.policy(self._state))
        return require_finite(trainer.store(policy, self._step))

    def _evaluation_opponent(self, trainer: Trainer, record: Record) -> Player | None:
        settings = self.config.evaluation
        seeds = self.config.league.seeds
        if not settings.every or not trainer.task.is_game:
            return None
        if trainer.seeds and settings.opponent in seeds:  # Use the run's own copy of the seed, which never changes.
            return temper(
                stack(trainer.seeds[seeds.index(settings.opponent)], trainer.controller), settings.opponent_sampling
            )
        name = record.meaning(settings.opponent)
        return load_player(name, trainer.task, settings.opponent_beta, settings.opponent_temperature)

    def _evaluate(self, stage: int) -> dict[str, float]:
        task = self._trainers[stage].evaluation_task
        episodes = self.config.evaluation.episodes
        stored = self._policy()
        results = play(
            task, stack(stored.policy, stored.controller), self._opponents[stage], episodes, self.config.seed
        )
        means = {f"eval/{name}": value for name, value in results.report().items() if isinstance(value, float)}
        return means | {"eval/broken": float(results.broken)} if results.broken else means

    @property
    def _wall_seconds(self) -> float:
        return time.monotonic() - self._clock_zero


def _build_trainers(folder: RunFolder, plan: Plan, config: Config) -> list[Trainer]:
    """Builds a trainer for each stage, all on one engine. `auto` takes the latest stage's pick that runs all."""

    def build(stage: int, engine: str) -> Trainer:
        motion = None if plan.is_new else motions.kept(folder, stage)
        return Trainer(config.model_copy(update={"engine": engine}), stage, plan.seeds, plan.controller, motion)

    stages = range(len(config.stages))
    if config.engine != "auto":
        return [build(stage, config.engine) for stage in stages]
    for picking in reversed(stages):
        picked = build(picking, "auto")
        with contextlib.suppress(UnsupportedError):
            trainers = [picked if stage == picking else build(stage, picked.config.engine) for stage in stages]
            for trainer in trainers:
                _check_variants(trainer)
            return trainers
    return [build(stage, "native") for stage in stages]


def _check_variants(trainer: Trainer) -> None:
    """Raises `UnsupportedError` if the trainer's engine can't run one of its stage's variants."""
    for variant in trainer.config.variant_tasks(trainer.stage):
        kept_clips: dict[str, Any] = {"motion": trainer.motion} if trainer.motion and "motion" in variant else {}
        arena.make(engine=trainer.config.engine, max_worlds=1, **variant | kept_clips)


@contextlib.contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise DohyoError("The device ran out of memory. Lower num_envs, agent.unroll or league.pool_size.") from error


def _describe(config: Config, devices: int) -> str:
    stages = enumerate(config.boundaries[1:])
    plan = ", then ".join(f"{config.stage_task(stage)['name']} to step {end:,}" for stage, end in stages)
    layers = f", layers {config.agent['hidden']}" if "hidden" in config.agent else ""
    machine = f"{devices} x {jax.devices()[0].device_kind}" + f" of {jax.process_count()} hosts" * hosts.are_several()
    return f"Engine {config.engine} on {machine}, {config.num_envs:,} worlds, {config.agent['name']}{layers}: {plan}."
