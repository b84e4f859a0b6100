"""The host's loop: it calls the jitted iteration, and does all of a run's I/O."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator, Sequence

import jax

from agents import Policy
from agents.policy import Player
from agents.storage import StoredPolicy
from arena.errors import DohyoError
from selfplay.config import Config
from selfplay.episodes import play
from selfplay.files import PathLike
from selfplay.players import load_player
from selfplay.recipes import Recipe
from selfplay.run import logs
from selfplay.run.checkpoints import Checkpoint, Checkpoints
from selfplay.run.folder import RunFolder
from selfplay.run.opening import Plan, commit_plan, plan_run
from selfplay.run.signals import Stopped, deferred_signals
from selfplay.state import TrainState
from selfplay.trainer import Trainer

_log = logging.getLogger("dohyo")


def train(recipe: Recipe, workdir: PathLike, init_from: str | None = None, hooks: Sequence[logs.Hook] = ()) -> int:
    """Trains a recipe in `workdir`, or resumes the run that is there, and returns the last step.

    `init_from` names a policy to start from. Each hook is called with every row of `metrics.jsonl`.
    On Ctrl-C or SIGTERM this saves, and raises a `KeyboardInterrupt`.
    """
    folder = RunFolder(workdir)
    with folder.locked(), deferred_signals() as signals, _explaining_memory():
        return _Run(folder, plan_run(folder, recipe, init_from), signals).finish(hooks)


class _Run:
    def __init__(self, folder: RunFolder, plan: Plan, signals: list[int]) -> None:
        self._clock_zero, self._step = time.monotonic(), 0
        self._folder, self._config, self._signals = folder, plan.record.config, signals
        self._checkpoints = Checkpoints(folder.checkpoints, self._config.keep_checkpoints)
        # Every stage is built now, so that a mistake in the last doesn't surface an hour in.
        self._trainers = [Trainer(self._config, stage) for stage in range(len(self._config.stages))]
        self._opponents = [self._evaluation_opponent(trainer) for trainer in self._trainers]
        checkpoint = self._checkpoints.restore()
        self._state = self._resume(checkpoint) if checkpoint else self._begin(plan.parent)
        commit_plan(folder, plan)

    def finish(self, hooks: Sequence[logs.Hook]) -> int:
        config, end, path = self._config, self._config.boundaries[-1], self._folder.path
        _log.info("%s", _describe(config, self._trainers[0].mesh.size))
        if self._step >= end:
            _log.info("%s is finished. Extend it with --config.total_steps, or choose another --workdir.", path)
            return self._step
        _log.info("%s %s", f"Resuming from step {self._step:,} in" if self._step else "Training in", path)
        with contextlib.ExitStack() as stack:
            sinks = [
                logs.json_lines(self._folder.metrics, self._step),
                stack.enter_context(logs.tensorboard(self._folder.tensorboard, self._step)),
                stack.enter_context(logs.progress_bar(self._step, end)),
                *hooks,
            ]
            first = config.stage_at(self._step)
            for stage in range(first, len(config.stages)):
                if stage > first:
                    self._state = self._init(stage, self._policy().policy)
                self._train_stage(stage, sinks)
        return self._step

    def _begin(self, parent: StoredPolicy | None) -> TrainState:
        if self._folder.latest_policy.exists():
            raise DohyoError(
                f"The run in {self._folder.path} has lost its checkpoints, so it can't go on. Its policies still play,"
                " and --init_from with another --workdir carries one into a new run."
            )
        state = self._init(0, parent.policy if parent else None)
        policy = self._trainers[0].policy(state)
        for trainer in self._trainers[1:]:  # raises now if a stage can't take up the one before
            policy = jax.eval_shape(trainer.policy, jax.eval_shape(trainer.init, jax.random.PRNGKey(0), policy))
        return state

    def _resume(self, checkpoint: Checkpoint) -> TrainState:
        self._step, self._clock_zero = checkpoint.step, self._clock_zero - checkpoint.wall_seconds
        trainer = self._trainers[self._config.stage_at(self._step)]
        self._state = checkpoint.state(like=jax.eval_shape(trainer.init, jax.random.PRNGKey(0)))
        if self._folder.latest_step() < self._step:  # a kill came between the checkpoint and its policy
            self._folder.write_latest(self._policy())
        return self._state

    def _init(self, stage: int, parent: Policy | None) -> TrainState:
        key = jax.random.fold_in(jax.random.PRNGKey(self._config.seed), stage)
        return jax.jit(self._trainers[stage].init)(key, parent)

    def _train_stage(self, stage: int, sinks: Sequence[logs.Hook]) -> None:
        config, trainer = self._config, self._trainers[stage]
        start, end = config.boundaries[stage : stage + 2]
        self._state, iterate = jax.device_put(self._state, trainer.shardings), trainer.compile()

        def due(every: int) -> bool:
            return every > 0 and (self._step == end or self._step % every < config.batch_steps)

        while self._step < end:
            began = time.monotonic()
            self._state, metrics = iterate(self._state)
            values = {name: value.item() for name, value in jax.device_get(metrics).items()}
            rate = config.batch_steps / (time.monotonic() - began)
            self._step += config.batch_steps
            if due(config.evaluation.every):
                values |= self._evaluate(stage)
            row = {"step": self._step, "task": trainer.task.settings.name, "stage": stage}
            row |= {"wall_seconds": self._wall_seconds, "steps_per_second": rate}
            row |= {name: value for name, value in values.items() if math.isfinite(value)}
            for sink in sinks:
                sink(dict(row))
            if self._step == end or (self._step - start) // config.batch_steps % trainer.snapshot_period == 0:
                self._folder.write_snapshot(self._policy())
            stopping = bool(self._signals) and self._step < config.boundaries[-1]
            if stopping or due(config.checkpoint_every):
                self._save()
            if stopping:
                raise Stopped(self._signals[0], self._step)

    def _save(self) -> None:
        """A checkpoint follows its step's metrics and snapshot, so a resume skips none, and the policy follows it."""
        policy = self._policy()
        self._checkpoints.save(Checkpoint.of(self._state, self._step, self._wall_seconds))
        self._folder.write_latest(policy)

    def _policy(self) -> StoredPolicy:
        trainer = self._trainers[self._config.stage_at(self._step)]
        policy = jax.device_get(trainer.policy(self._state))
        if not all(math.isfinite(leaf.sum()) for leaf in jax.tree.leaves(policy)):
            raise DohyoError(
                f"Training diverged by step {self._step}: the weights aren't finite, and weren't saved."
                " Check the reward terms, or lower agent.learning_rate, in another --workdir."
            )
        return StoredPolicy(policy, trainer.task.settings.to_dict(), self._step)

    def _evaluation_opponent(self, trainer: Trainer) -> Player | None:
        settings = self._config.evaluation
        return load_player(settings.opponent, trainer.task) if settings.every and trainer.task.is_game else None

    def _evaluate(self, stage: int) -> dict[str, float]:
        task, episodes = self._trainers[stage].task, self._config.evaluation.episodes
        results = play(task, self._policy().policy, self._opponents[stage], episodes, self._config.seed)
        return {f"eval/{name}": value for name, value in results.report().items() if isinstance(value, float)}

    @property
    def _wall_seconds(self) -> float:
        return time.monotonic() - self._clock_zero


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
    machine = f"{devices} x {jax.devices()[0].device_kind}"
    return f"Engine {config.engine} on {machine}, {config.num_envs:,} worlds, {config.agent['name']}{layers}: {plan}."
