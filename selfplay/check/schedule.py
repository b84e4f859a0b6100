"""Runs the steps of a check in turn, within its time. This process never starts JAX, which would hold the device."""

import contextlib
import functools
import importlib.metadata
import logging
import os
import platform
import tempfile
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import psutil

from arena.engines import ENGINE_NAMES
from selfplay.check import isolation
from selfplay.check.isolation import Figures

_PACKAGES = (
    *("dohyo", "jax", "jaxlib", "jax-cuda12-plugin", "jax-cuda13-plugin", "libtpu"),
    *("mujoco-core", "mujoco-mjx", "warp-lang", "flax", "optax", "orbax-checkpoint", "numpy"),
)
_VARIABLES = ("JAX_", "XLA_", "LIBTPU_", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "NVIDIA_TF32_OVERRIDE")
_SPARE = 0.07  # of the time, for this process to start and for a step to be stopped
_TO_START = 0.25  # of the time, for listing the devices. If JAX doesn't start, no later step can use the time.
_TRAINING_COST = 2  # Training on simd and resuming take about this many times as long as its timing.
_log = logging.getLogger("dohyo")


class _Plan(NamedTuple):
    minutes: float
    worlds: int
    training_steps: int
    shares: dict[str, float]
    """The steps in their order, each with the share of the time that the earlier steps must leave for it."""


# On a CPU, the engines that `auto` never picks come last, so that a slow machine checks what it would train with.
_ON_A_CPU = _Plan(
    3, 128, 20_000, {"native": 0.05, "simd": 0.15, "training": 0.2, "resuming": 0.1, "mjx": 0.01, "warp": 0.01}
)
_ON_AN_ACCELERATOR = _Plan(
    8, 4096, 400_000, {"native": 0.05, "simd": 0.08, "warp": 0.08, "mjx": 0.08, "training": 0.25, "resuming": 0.12}
)


class _Clock:
    """Gives each step all the time that the later steps don't need."""

    def __init__(self, began: float, minutes: float, shares: dict[str, float]) -> None:
        self._total = 60 * minutes
        self._deadline = began + (1 - _SPARE) * self._total
        self._shares = shares

    @property
    def left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def allow(self, step: str) -> float:
        """The seconds that the step may take from now. Once the time is short, the steps share what is left."""
        share, *later = list(self._shares.values())[list(self._shares).index(step) :]
        return max(self.left - sum(later) * self._total, self.left * share / (share + sum(later)))


def check_machine(
    engines: Sequence[str] = (), worlds: int | None = None, minutes: float | None = None, trains: bool = True
) -> Figures:
    """The figures of every step. What isn't given suits the machine.

    The check is `ok` if no step failed, and `finished` if none ran out of time.
    """
    began = time.monotonic()
    machine = _describe_host() | _probe("machine", "machine", _TO_START * 60 * (minutes or _ON_AN_ACCELERATOR.minutes))
    device = machine.get("platform", "cpu")
    plan = _ON_A_CPU if device == "cpu" else _ON_AN_ACCELERATOR
    steps = _choose_skipped(engines, device, trains)
    shares = {step: share for step, share in plan.shares.items() if step not in steps}
    clock = _Clock(began, minutes or plan.minutes, shares)
    with tempfile.TemporaryDirectory(prefix="dohyo-") as workdir:
        train = functools.partial(_probe, probe="train", workdir=workdir, steps=plan.training_steps)
        for step in shares:
            seconds = clock.allow(step)
            if step in ENGINE_NAMES:
                steps[step] = _probe(step, "engine", seconds, name=step, worlds=worlds or plan.worlds)
            elif step == "training":
                steps[step] = train(step, seconds=seconds, engine=_choose_engine(steps, device, clock.left))
            elif "step" in (saved := steps["training"]):
                steps[step] = train(step, seconds=seconds, engine=saved["engine"], saved_step=saved["step"])
            else:
                steps[step] = {"skipped": "No run was saved."}
    return {
        "ok": not any("error" in figures for figures in (machine, *steps.values())),
        "finished": not any("out_of_time" in figures for figures in (machine, *steps.values())),
        "machine": machine,
        "engines": {name: steps[name] for name in ENGINE_NAMES},
        "training": steps["training"],
        "resuming": steps["resuming"],
        "seconds": round(time.monotonic() - began, 1),
    }


def _probe(step: str, probe: str, seconds: float, **arguments: Any) -> Figures:
    _log.info("Checking %s, for at most %.0f s.", step, seconds)
    began = time.monotonic()
    figures = isolation.call(f"selfplay.check.probes:{probe}", seconds, **arguments)
    return figures | {"seconds": round(time.monotonic() - began, 1)}


def _choose_skipped(engines: Sequence[str], device: str, trains: bool) -> dict[str, Figures]:
    reasons = {name: "--engines leaves it out." for name in ENGINE_NAMES if engines and name not in engines}
    if device == "tpu":
        reasons["warp"] = "It needs an NVIDIA GPU."
    if device == "cpu" and not engines:
        reasons["warp"] = "It is meant for an NVIDIA GPU, and is slow to compile. --engines=warp checks it on a CPU."
    if not trains:
        reasons |= dict.fromkeys(("training", "resuming"), "--no_training leaves it out.")
    return {step: {"skipped": reason} for step, reason in reasons.items()}


def _choose_engine(timed: dict[str, Figures], device: str, seconds_left: float) -> str:
    """The engine that a run would use, of those that work. `auto` would time them all again.

    A CPU that has too little time left to compile `simd` again takes `native`.
    """
    rates = {name: figures["steps_per_second"] for name, figures in timed.items() if "steps_per_second" in figures}
    if device != "cpu":
        return max(rates, key=rates.__getitem__, default="native")
    return "simd" if "simd" in rates and _TRAINING_COST * timed["simd"]["seconds"] < seconds_left else "native"


def _describe_host() -> Figures:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return {
        "system": platform.platform(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "versions": versions,
        "environment": {name: value for name, value in sorted(os.environ.items()) if name.startswith(_VARIABLES)},
    }
