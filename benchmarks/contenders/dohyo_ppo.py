"""Dohyo, and the bare stepping of its engines."""

import importlib.util
import tempfile
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jaxtyping import Array
from mujoco.batch import Batch

from arena.engines import Physics
from arena.mdp.humanoid import HumanoidTask
from benchmarks.contenders import STANDING
from selfplay import Trainer, train
from selfplay.cli import overrides
from selfplay.config import recipe_files
from selfplay.config.config import Config
from selfplay.config.recipes import resolve
from selfplay.store.players import load_trained
from selfplay.training.state import TrainState

Figures = dict[str, Any]


def shipped(settings: dict[str, Any] | None = None) -> Config:
    """The default recipe as this machine would run it, with settings by dotted key."""
    return resolve(overrides.apply(recipe_files.load(recipe_files.find("arena")), settings or {}))


def machine() -> Figures:
    config = shipped()
    installed = [name for name in ("warp", "stable_baselines3", "brax") if importlib.util.find_spec(name)]
    return {
        "platform": jax.default_backend(),
        "devices": [device.device_kind for device in jax.devices()],
        "engine": config.engine,
        "worlds": config.num_envs,
        "installed": installed,
    }


def sumo(seconds: float, settings: dict[str, Any]) -> Figures:
    """The sumo stage, begun from the shipped walker so that the wrestlers are in contact."""
    began = time.perf_counter()
    trainer = Trainer(shipped(settings))
    state = jax.jit(trainer.init)(jax.random.PRNGKey(0), load_trained("pusher").policy)
    figures = training_and_bare(trainer, state, seconds)
    return figures | {"compile_seconds": figures.pop("warm_at") - began - figures["iteration_seconds"]}


def training_and_bare(trainer: Trainer, state: TrainState, seconds: float) -> Figures:
    """Trains and, between iterations, steps the same worlds with nothing else. Both see the same machine."""
    task, config = trainer.task, trainer.config
    assert isinstance(task, HumanoidTask)
    iterate = trainer.compile()
    samples = jax.eval_shape(trainer.collect, state)[1].experience.valid.size
    state, _ = jax.block_until_ready(iterate(jax.device_put(state, trainer.shardings)))
    warm_at, time_bare = time.perf_counter(), _bare_timer(task, config)
    training: list[float] = []
    bare, overflow = [], []
    while sum(training) < seconds:
        distribution = trainer.policy(state).distribution(state.worlds.obs["state"])
        action = jnp.clip(distribution.sample(jax.random.PRNGKey(len(training))), -1, 1)
        ctrl = (action * task.settings.body.action_scale + task.scene.stance).reshape(config.num_envs, -1)
        # The first call compiles, or wakes the threads.
        bare += [time_bare(state.worlds.world.physics, ctrl) for _ in range(7)][1:]
        began = time.perf_counter()
        state, metrics = jax.block_until_ready(iterate(state))
        training.append(time.perf_counter() - began)
        overflow.append(metrics["physics/overflow"].item())
    return {
        "worlds": config.num_envs,
        "steps_per_second": config.batch_steps / np.mean(training),
        "samples_per_second": samples / np.mean(training),
        "bare_steps_per_second": config.num_envs / np.mean(bare),
        "overflow": np.mean(overflow),
        "iteration_seconds": np.mean(training),
        "warm_at": warm_at,
    }


def _bare_timer(task: HumanoidTask, config: Config) -> Callable[[Physics, Array], float]:
    """Times one control step of all worlds. For `native` that is `mujoco.batch`, without JAX."""
    batch = Batch(task.scene.model, config.num_envs) if config.engine == "native" else None
    step = jax.jit(jax.vmap(task.engine.step))

    def time_step(physics: Physics, ctrl: Array) -> float:
        if batch is not None:
            batch.qpos, batch.qvel, batch.ctrl = jax.device_get((physics.qpos, physics.qvel, ctrl))
        jax.block_until_ready(ctrl)
        began = time.perf_counter()
        if batch is not None:
            batch.step(nstep=task.scene.physics.substeps)
        else:
            jax.block_until_ready(step(physics, ctrl))
        return time.perf_counter() - began

    return time_step


def long_run(iterations: int = 400) -> Figures:
    """The whole loop's rate and memory in a run's second tenth and in its last. Few worlds make its I/O count."""
    batch, tenth, marks = 32 * 32, iterations // 10, []
    every = {"checkpoint_every": 20 * batch, "league.snapshot_every": batch, "evaluation.every": 0}
    config = shipped({"num_envs": 32, "total_steps": iterations * batch, "stages": [{}], "report": False, **every})
    with tempfile.TemporaryDirectory() as scratch:
        memory = psutil.Process().memory_info
        train(config.to_dict(), scratch, "pusher", [lambda row: marks.append((row["wall_seconds"], memory().rss))])
    figures = {}
    for name, end in {"early": 2 * tenth - 1, "late": iterations - 1}.items():
        figures[f"{name}_steps_per_second"] = tenth * batch / (marks[end][0] - marks[end - tenth][0])
        figures[f"{name}_memory_gb"] = marks[end][1] / 1e9
    return figures


def walker(seconds: float) -> Figures:
    """The walk stage from scratch, compilation included."""
    began = time.perf_counter()
    trainer = Trainer(shipped(), stage=0)
    assert isinstance(trainer.task, HumanoidTask)

    def iterate(state: TrainState) -> tuple[TrainState, Any]:
        state, rollout = trainer.collect(state)
        return trainer.update(state, rollout)[0], rollout.tally["episode/length"]

    jitted = jax.jit(iterate, donate_argnums=0, out_shardings=(trainer.shardings, None))
    state = jax.device_put(jax.jit(trainer.init)(jax.random.PRNGKey(0)), trainer.shardings)
    lengths: deque[float] = deque([0.0] * 100, maxlen=100)
    standing = False
    while not standing and time.perf_counter() - began < seconds:
        state, ended = jitted(state)
        lengths.extend([ended.value.item()] * int(ended.count))
        standing = bool(np.mean(lengths) >= STANDING * trainer.task.max_steps)
    steps = int(state.iteration) * trainer.config.batch_steps
    return {"standing": standing, "seconds": time.perf_counter() - began, "steps": steps}
