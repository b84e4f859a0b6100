"""Decides which engine `auto` stands for."""

import functools
import logging

import jax

from arena.engines import speeds
from arena.engines.base import Engine, UnsupportedError
from arena.engines.catalogue import ENGINE_NAMES, ENGINES, build_engine, find_obstacle
from arena.engines.simd.support import find_unsupported
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError

FEW_WORLDS = 64
"""Up to this many worlds finish sooner on `native`, which needs no compiling and uses all cores."""

_log = logging.getLogger("dohyo")
_chosen: dict[str, str] = {}  # A process builds a task many times, and keeps to its first choice for it.


def resolve_engine(name: str, worlds: int | None = None) -> str:
    """Returns the engine that `name` stands for, without a model and without timing anything.

    For `auto` that is a guess at what `choose_engine` would pick here, for that number of `worlds` if it is given.
    """
    if name != "auto":
        ENGINES[name]
        return name
    if _suits_native(worlds):
        return "native"
    if not on_accelerator():
        return "simd"
    return "mjx" if find_obstacle("warp") else "warp"


def choose_engine(name: str, scene: Scene, max_worlds: int) -> str:
    """Returns the engine that `name` stands for in this scene.

    On an accelerator, `auto` times the engines and picks the quickest. On a CPU it picks `simd` if that can run the
    scene. On either, a few worlds run on `native`.
    """
    if name != "auto" or _suits_native(max_worlds):
        return resolve_engine(name, max_worlds)
    if on_accelerator():
        conditions = speeds.describe_conditions(name, scene, max_worlds)
        if conditions not in _chosen:
            _chosen[conditions] = _find_quickest(scene, max_worlds)
        return _chosen[conditions]
    if element := find_unsupported(scene.model):
        _explain_fallback(element)
        return "native"
    return "simd"


def make_engine(name: str, scene: Scene, max_worlds: int) -> Engine:
    return build_engine(choose_engine(name, scene, max_worlds), scene, max_worlds)


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def _suits_native(worlds: int | None) -> bool:
    return worlds is not None and worlds <= FEW_WORLDS and not find_obstacle("native")


def _find_quickest(scene: Scene, worlds: int) -> str:
    rates: dict[str, float] = {}
    reasons: dict[str, str] = {}
    for name in ENGINE_NAMES:
        if obstacle := find_obstacle(name):
            reasons[name] = obstacle
            _log.info("Skipping the engine %s. %s", name, obstacle)
            continue
        try:
            rates[name] = speeds.speed_of(name, scene, worlds)
        except Exception as error:  # A compiler, a driver or a lack of memory can raise anything.
            reasons[name] = _summarise(error)
            level = logging.INFO if isinstance(error, UnsupportedError) else logging.WARNING
            _log.log(level, "Skipping the engine %s. %s", name, reasons[name])
    if not rates:
        listed = "".join(f"\n{name}: {reason}" for name, reason in reasons.items())
        raise DohyoError(f"No engine can run this task here.{listed}")
    if "native" in rates:  # A host's devices each run an engine of their own, but they all share its cores.
        rates["native"] /= jax.local_device_count()
    ranked = sorted(rates, key=rates.__getitem__, reverse=True)
    listed = ", ".join(f"{name} {rates[name]:,.0f}" for name in ranked)
    _log.info("The engine %s is the quickest here. Steps per second on each device: %s.", ranked[0], listed)
    return ranked[0]


def _summarise(error: Exception) -> str:
    if isinstance(error, DohyoError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    return f"It failed with {type(error).__name__}: {first_line[:300]}"


@functools.cache  # A run builds its task several times, and one warning is enough.
def _explain_fallback(element: str) -> None:
    _log.warning("Using the engine native, because simd can't run %s.", element)
