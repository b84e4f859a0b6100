"""The host's loop: it calls the jitted iteration, and does all of a run's I/O."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Sequence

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
from selfplay.trainer import Trainer, TrainState

_log = logging.getLogger("dohyo")


def train(recipe: Recipe, workdir: PathLike, init_from: str | None = None, hooks: Sequence[logs.Hook] = ()) -> int:
    """Trains a recipe in `workdir`, or resumes the run that is there, and returns the last step.

    `init_from` names a policy to start from. Each hook is called with every row of `metrics.jsonl`.
    On Ctrl-C or SIGTERM this saves, and raises a `KeyboardInterrupt`.
    """
    folder = RunFolder(workdir)
    with folder.locked(), deferred_signals() as signals:
        return _Run(folder, plan_run(folder, recipe, init_from), signals).finish(hooks)


class _Run:
    def __init__(self, folder: RunFolder, plan: Plan, signals: list[int]) -> None:
        started = time.monotonic()
        self._folder, self._config, self._signals = folder, plan.record.config, signals
        self._parent = plan.parent.policy if plan.parent else None
        self._checkpoints = Checkpoints(folder.checkpoints, self._config.keep_checkpoints)
        # Every stage is built now, so that a mistake in the last doesn't surface an hour in.
        self._trainers = [Trainer(self._config, stage) for stage in range(len(self._config.stages))]
        self._opponents = [self._evaluation_opponent(trainer) for trainer in self._trainers]
        self._checkpoint = self._checkpoints.restore()
        if self._checkpoint is None:
            self._rehearse()
        commit_plan(folder, plan)
        self._step = self._checkpoint.step if self._checkpoint else 0
        self._clock_zero = started - (self._checkpoint.wall_seconds if self._checkpoint else 0.0)

    def finish(self, hooks: Sequence[logs.Hook]) -> int:
        config, end = self._config, self._config.boundaries[-1]
        _log.info("%s", _describe(config, self._trainers[0].mesh.size))
        if self._step >= end:
            _log.info("The run in %s is finished. A larger total_steps extends it.", self._folder.path)
            return self._step
        _log.info("%s %s", f"Resuming from step {self._step:,} in" if self._step else "Training in", self._folder.path)
        with contextlib.ExitStack() as stack:
            sinks = [
                logs.json_lines(self._folder.metrics, self._step),
                stack.enter_context(logs.tensorboard(self._folder.tensorboard, self._step)),
                stack.enter_context(logs.progress_bar(self._step, end)),
                *hooks,
            ]
            policy = self._parent
            for stage in range(config.stage_at(self._step), len(config.stages)):
                policy = self._train_stage(stage, self._first_state(stage, policy), sinks)
        return self._step

    def _rehearse(self) -> None:
        """Traces each stage's start, which raises if the policy before it doesn't fit."""
        policy = self._parent
        for trainer in self._trainers:
            policy = jax.eval_shape(trainer.policy, jax.eval_shape(trainer.init, jax.random.PRNGKey(0), policy))

    def _first_state(self, stage: int, parent: Policy | None) -> TrainState:
        trainer, key = self._trainers[stage], jax.random.fold_in(jax.random.PRNGKey(self._config.seed), stage)
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint is not None:
            state = checkpoint.state(like=jax.eval_shape(trainer.init, key))
        else:
            state = jax.jit(trainer.init)(key, jax.device_get(parent))
        return jax.device_put(state, trainer.shardings)

    def _train_stage(self, stage: int, state: TrainState, sinks: Sequence[logs.Hook]) -> Policy:
        config, trainer = self._config, self._trainers[stage]
        start, end = config.boundaries[stage : stage + 2]
        iterate = jax.jit(trainer.iterate, donate_argnums=0, out_shardings=(trainer.shardings, None))
        while self._step < end:
            began = time.monotonic()
            state, metrics = iterate(state)
            values = {name: value.item() for name, value in jax.device_get(metrics).items()}
            rate = config.batch_steps / (time.monotonic() - began)
            self._step += config.batch_steps
            due = functools.partial(self._is_due, end)
            if due(config.evaluation.every) and not self._signals:
                values |= self._evaluate(stage, trainer.policy(state))
            row = {"step": self._step, "task": trainer.task.settings.name, "stage": stage}
            row |= {"wall_seconds": self._wall_seconds, "steps_per_second": rate}
            row |= {name: value for name, value in values.items() if math.isfinite(value)}
            for sink in sinks:
                sink(dict(row))
            stopping = bool(self._signals) and self._step < config.boundaries[-1]
            snapshot = self._step == end or (self._step - start) // config.batch_steps % trainer.snapshot_period == 0
            self._save(trainer, state, snapshot, checkpoint=stopping or due(config.checkpoint_every))
            if stopping:
                raise Stopped(self._signals[0], self._step)
        return trainer.policy(state)

    def _is_due(self, stage_end: int, every: int) -> bool:
        return every > 0 and (self._step == stage_end or self._step % every < self._config.batch_steps)

    def _save(self, trainer: Trainer, state: TrainState, snapshot: bool, checkpoint: bool) -> None:
        """The checkpoint comes last, so a resume never skips past a file that wasn't written."""
        if not (snapshot or checkpoint):
            return
        policy = jax.device_get(trainer.policy(state))
        if not all(math.isfinite(leaf.sum()) for leaf in jax.tree.leaves(policy)):
            raise DohyoError(
                f"Training diverged by step {self._step}: the weights aren't finite, and weren't saved."
                " Check the reward terms, or lower agent.learning_rate."
            )
        self._folder.write_policy(StoredPolicy(policy, trainer.task.settings.to_dict(), self._step), snapshot)
        if checkpoint:
            self._checkpoints.save(Checkpoint.of(state, self._step, self._wall_seconds))

    def _evaluation_opponent(self, trainer: Trainer) -> Player | None:
        settings = self._config.evaluation
        return load_player(settings.opponent, trainer.task) if settings.every and trainer.task.is_game else None

    def _evaluate(self, stage: int, policy: Policy) -> dict[str, float]:
        task, episodes = self._trainers[stage].task, self._config.evaluation.episodes
        results = play(task, jax.device_get(policy), self._opponents[stage], episodes, self._config.seed)
        return {f"eval/{name}": value for name, value in results.report().items() if isinstance(value, float)}

    @property
    def _wall_seconds(self) -> float:
        return time.monotonic() - self._clock_zero


def _describe(config: Config, devices: int) -> str:
    stages = zip(range(len(config.stages)), config.boundaries[1:], strict=True)
    plan = ", then ".join(f"{config.stage_task(stage)['name']} to step {end:,}" for stage, end in stages)
    layers = f", layers {config.agent['hidden']}" if "hidden" in config.agent else ""
    machine = f"{devices} x {jax.devices()[0].device_kind}"
    return f"Engine {config.engine} on {machine}, {config.num_envs:,} worlds, {config.agent['name']}{layers}: {plan}."
