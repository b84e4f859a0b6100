"""Dohyo's own training."""

import importlib.util
import tempfile
import time
from collections import deque
from typing import Any

import jax
import numpy as np
import psutil

from agents import Policy
from arena.engines import resolve_engine
from arena.mdp.humanoid import HumanoidTask
from benchmarks.contenders import STANDING
from selfplay import Trainer, train
from selfplay.cli import overrides
from selfplay.config import recipe_files
from selfplay.config.config import Config
from selfplay.config.recipes import resolve
from selfplay.store.players import load_trained
from selfplay.training.state import TrainState
from selfplay.utils import devices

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
        "engine": resolve_engine(config.engine),
        "vectors": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])) or "no vector extensions",
        "worlds": config.num_envs,
        "installed": installed,
    }


def sumo(seconds: float, settings: dict[str, Any]) -> Figures:
    """The sumo stage, begun from the shipped walker so that the wrestlers are in contact."""
    began = time.perf_counter()
    devices.split_cores()
    trainer = Trainer(shipped(settings))
    config, iterate = trainer.config, trainer.compile()
    state, _ = jax.block_until_ready(iterate(_first_state(trainer, load_trained("pusher").policy)))
    warming = time.perf_counter() - began
    times: list[float] = []
    overflow = []
    while sum(times) < seconds:
        began = time.perf_counter()
        state, metrics = jax.block_until_ready(iterate(state))
        times.append(time.perf_counter() - began)
        overflow.append(metrics["physics/overflow"].item())
    samples = jax.eval_shape(trainer.collect, state)[1].experience.valid.size
    return {
        "worlds": config.num_envs,
        "steps_per_second": config.batch_steps / np.mean(times),
        "samples_per_second": samples / np.mean(times),
        "overflow": np.mean(overflow),
        "compile_seconds": warming - np.mean(times),
    }


def _first_state(trainer: Trainer, parent: Policy | None = None, seed: int = 0) -> TrainState:
    init = jax.jit(trainer.init, out_shardings=trainer.shardings, compiler_options=devices.run_once())
    return init(jax.random.PRNGKey(seed), parent)


def long_run(iterations: int = 400) -> Figures:
    """The whole loop's rate and memory in a run's second tenth and in its last. Few worlds make its I/O count."""
    batch, tenth, marks = 32 * 32, iterations // 10, []
    every = {"checkpoint_every": 20 * batch, "league.snapshot_every": batch, "evaluation.every": 0}
    config = shipped(
        {
            "num_envs": 32,
            "agent.unroll": 32,
            "total_steps": iterations * batch,
            "stages": [{}],
            "report": False,
            **every,
        }
    )
    with tempfile.TemporaryDirectory() as scratch:
        memory = psutil.Process().memory_info
        train(config.to_dict(), scratch, "pusher", [lambda row: marks.append((row["wall_seconds"], memory().rss))])
    figures = {}
    for name, end in {"early": 2 * tenth - 1, "late": iterations - 1}.items():
        figures[f"{name}_steps_per_second"] = tenth * batch / (marks[end][0] - marks[end - tenth][0])
        figures[f"{name}_memory_gb"] = marks[end][1] / 1e9
    return figures


def walker(seconds: float, settings: dict[str, Any] | None = None, seed: int = 0) -> Figures:
    """The walk stage from scratch, compilation included."""
    began = time.perf_counter()
    devices.split_cores()
    trainer = Trainer(shipped(settings), stage=0)
    assert isinstance(trainer.task, HumanoidTask)
    collect, update = trainer.compile_halves()
    state = _first_state(trainer, seed=seed)
    lengths: deque[float] = deque([0.0] * 100, maxlen=100)
    standing = False
    while not standing and time.perf_counter() - began < seconds:
        state, rollout = collect(state)
        ended = rollout.tally["episode/length"]
        state, _ = update(state, rollout)
        lengths.extend([ended.value.item()] * int(ended.count))
        standing = bool(np.mean(lengths) >= STANDING * trainer.task.max_steps)
    steps = int(state.iteration) * trainer.config.batch_steps
    return {"standing": standing, "seconds": time.perf_counter() - began, "steps": steps}
