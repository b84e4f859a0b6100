"""Physics engines, behind one pure interface. Each is imported only when it is used."""

import functools
import importlib.util
import logging
import pkgutil

import jax

from arena.engines.base import Engine, Physics
from arena.engines.dynamics import Dynamics
from arena.engines.simd.support import find_unsupported
from arena.scene.scene import Scene
from arena.utils.registry import Registry

__all__ = ["FEW_WORLDS", "Dynamics", "Engine", "Physics", "choose_engine", "make_engine", "resolve_engine"]

FEW_WORLDS = 64
"""On a CPU, up to this many worlds finish sooner on `native`, which needs no compiling and uses all cores."""

_ENGINES = Registry(
    "engine",
    {
        "mjx": "arena.engines.mjx:MjxEngine",
        "native": "arena.engines.native:NativeEngine",
        "simd": "arena.engines.simd.engine:SimdEngine",
        "warp": "arena.engines.warp:WarpEngine",
    },
)


def resolve_engine(name: str, worlds: int | None = None) -> str:
    """Returns the engine that `name` stands for.

    `auto` is the fastest engine for JAX's default device, and for that number of `worlds` if it is given. The model
    isn't known here, so only `choose_engine` checks that the engine supports it.
    """
    if name != "auto":
        _ENGINES[name]
        return name
    device = jax.devices()[0]
    if device.platform == "cpu":
        return "native" if worlds is not None and worlds <= FEW_WORLDS else "simd"
    nvidia = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    return "warp" if nvidia and importlib.util.find_spec("warp") else "mjx"


def choose_engine(name: str, scene: Scene, max_worlds: int) -> str:
    """Works like `resolve_engine`, but if `simd` can't run the scene, `auto` picks `native` and logs the reason."""
    engine = resolve_engine(name, max_worlds)
    if name == "auto" and engine == "simd" and (element := find_unsupported(scene.model)):
        _explain_fallback(element)
        return "native"
    return engine


def make_engine(name: str, scene: Scene, max_worlds: int) -> Engine:
    return pkgutil.resolve_name(_ENGINES[choose_engine(name, scene, max_worlds)])(scene, max_worlds)


@functools.cache  # A run builds its task several times, and one warning is enough.
def _explain_fallback(element: str) -> None:
    logging.getLogger("dohyo").warning("Using the engine native, because simd can't run %s.", element)
