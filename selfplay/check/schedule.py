"""Runs the steps of a check in turn, within its time. This process never starts JAX, which would hold the device."""

import contextlib
import importlib.metadata
import logging
import os
import platform
import tempfile
import time
from collections.abc import Collection, Sequence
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
# The share of the time that is kept for each step, whatever the steps before it do.
_SHARES = {"simd": 0.15, "warp": 0.2, "mjx": 0.2, "native": 0.05, "training": 0.2, "resuming": 0.1}
_log = logging.getLogger("dohyo")


class _Sizes(NamedTuple):
    minutes: float
    worlds: int
    training_steps: int


_ON_A_CPU, _ON_AN_ACCELERATOR = _Sizes(3, 128, 20_000), _Sizes(8, 4096, 400_000)


class _Clock:
    """Gives each step all the time that the later steps don't need."""

    def __init__(self, began: float, minutes: float, skipped: Collection[str]) -> None:
        self._total = 60 * minutes
        self._deadline = began + (1 - _SPARE) * self._total
        self._waiting = {step: share for step, share in _SHARES.items() if step not in skipped}

    def allow(self, step: str) -> float:
        """The seconds that the step may take from now. Once the time is short, the steps share what is left."""
        share = self._waiting.pop(step)
        kept = sum(self._waiting.values())
        left = self._deadline - time.monotonic()
        return max(left - kept * self._total, left * share / (share + kept), 0)


def check_machine(
    engines: Sequence[str] = (), worlds: int | None = None, minutes: float | None = None, trains: bool = True
) -> Figures:
    """The figures of every step, and whether all are `ok`. What isn't given suits the machine."""
    began = time.monotonic()
    machine = _describe_host() | _probe("machine", "machine", _TO_START * 60 * (minutes or _ON_AN_ACCELERATOR.minutes))
    on_cpu = machine.get("platform", "cpu") == "cpu"
    sizes = _ON_A_CPU if on_cpu else _ON_AN_ACCELERATOR
    skipped = _choose_skipped(engines, on_cpu, trains)
    clock = _Clock(began, minutes or sizes.minutes, skipped)

    def run(step: str, probe: str, **arguments: Any) -> Figures:
        return skipped.get(step) or _probe(step, probe, clock.allow(step), **arguments)

    timed = {name: run(name, "engine", name=name, worlds=worlds or sizes.worlds) for name in ENGINE_NAMES}
    with tempfile.TemporaryDirectory(prefix="dohyo-") as workdir:
        settings = {"workdir": workdir, "engine": _choose_engine(timed, on_cpu), "steps": sizes.training_steps}
        training = run("training", "train", **settings)
        resuming = {"skipped": "No run was saved."}
        if "step" in training:
            resuming = run("resuming", "train", **settings, saved_step=training["step"])
    is_ok = not any("error" in figures for figures in (machine, *timed.values(), training, resuming))
    steps = {"machine": machine, "engines": timed, "training": training, "resuming": resuming}
    return {"ok": is_ok, **steps, "seconds": round(time.monotonic() - began, 1)}


def _probe(step: str, probe: str, seconds: float, **arguments: Any) -> Figures:
    _log.info("Checking %s, for at most %.0f s.", step, seconds)
    began = time.monotonic()
    figures = isolation.call(f"selfplay.check.probes:{probe}", seconds, **arguments)
    return figures | {"seconds": round(time.monotonic() - began, 1)}


def _choose_skipped(engines: Sequence[str], on_cpu: bool, trains: bool) -> dict[str, Figures]:
    reasons = {name: "--engines leaves it out." for name in ENGINE_NAMES if engines and name not in engines}
    if on_cpu and not engines:
        reasons["warp"] = "It is meant for an NVIDIA GPU, and is slow to compile. --engines=warp checks it on a CPU."
    if not trains:
        reasons |= dict.fromkeys(("training", "resuming"), "--no_training leaves it out.")
    return {step: {"skipped": reason} for step, reason in reasons.items()}


def _choose_engine(timed: dict[str, Figures], on_cpu: bool) -> str:
    """The engine that a run would use, of those that work. `auto` would time them all again."""
    rates = {name: figures["steps_per_second"] for name, figures in timed.items() if "steps_per_second" in figures}
    if on_cpu:
        return "simd" if "simd" in rates else "native"
    return max(rates, key=rates.__getitem__, default="native")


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
