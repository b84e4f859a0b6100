"""Physics engines, behind one pure interface. Each is imported only when it is used."""

from arena.engines.base import Engine, Physics, UnsupportedError
from arena.engines.catalogue import ENGINE_NAMES, find_obstacle
from arena.engines.choice import FEW_WORLDS, choose_engine, make_engine, on_accelerator, resolve_engine
from arena.engines.dynamics import Dynamics

__all__ = [
    "ENGINE_NAMES",
    "FEW_WORLDS",
    "Dynamics",
    "Engine",
    "Physics",
    "UnsupportedError",
    "choose_engine",
    "find_obstacle",
    "make_engine",
    "on_accelerator",
    "resolve_engine",
]
