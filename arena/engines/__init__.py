"""Physics engines, behind one pure interface. Each is imported only when it is used."""

import importlib.util
import pkgutil

import jax

from arena.engines.base import Engine, Physics
from arena.engines.dynamics import Dynamics
from arena.registry import Registry
from arena.scene import Scene

__all__ = ["Dynamics", "Engine", "Physics", "make_engine", "resolve_engine"]

_ENGINES = Registry(
    "engine",
    {
        "mjx": "arena.engines.mjx:MjxEngine",
        "native": "arena.engines.native:NativeEngine",
        "warp": "arena.engines.warp:WarpEngine",
    },
)


def resolve_engine(name: str) -> str:
    """The engine that `name` stands for: `auto` is the quickest one for JAX's default device."""
    if name != "auto":
        _ENGINES[name]
        return name
    device = jax.devices()[0]
    if device.platform == "cpu":
        return "native"
    nvidia = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    return "warp" if nvidia and importlib.util.find_spec("warp") else "mjx"


def make_engine(name: str, scene: Scene, max_worlds: int) -> Engine:
    return pkgutil.resolve_name(_ENGINES[resolve_engine(name)])(scene, max_worlds)
