"""The engines that a run trains and evaluates on, and that commands play on."""

from typing import Any

import arena
from arena.engines import ENGINE_NAMES, find_obstacle, on_accelerator
from selfplay.utils import hosts

_MOST_NATIVE_EPISODES = 1024  # Many more would keep an accelerator waiting for its host's cores.


def make_on_all_hosts(engine: str, max_worlds: int, settings: dict[str, Any]) -> arena.Task:
    """Builds a task. Hosts may time the engines differently, so all of them take the first host's choice for `auto`."""
    if engine != "auto" or not hosts.are_several():
        return arena.make(engine=engine, max_worlds=max_worlds, **settings)
    hosts.meet()  # Their first exchange has a short time limit, and one host may take minutes longer to time engines.
    task = arena.make(engine=engine, max_worlds=max_worlds, **settings)
    if task.engine_name is None:
        return task
    agreed = ENGINE_NAMES[hosts.from_first(ENGINE_NAMES.index(task.engine_name))]
    return task if agreed == task.engine_name else arena.make(engine=agreed, max_worlds=max_worlds, **settings)


def engine_for_judging(trained_on: str, episodes: int = 1) -> str:
    """The engine on which a run plays that many episodes at once, for its evaluations and its report.

    A compiled engine compiles again for each number of worlds, which these few episodes wouldn't repay.
    """
    if not on_accelerator():
        return "native" if trained_on == "simd" else trained_on
    return trained_on if episodes > _MOST_NATIVE_EPISODES or find_obstacle("native") else "native"


def engine_for_playing(engine: str, episodes: int) -> str:
    """The engine for a command that plays. For these few episodes, `auto` doesn't time an accelerator's engines."""
    return engine_for_judging(engine, episodes) if engine == "auto" else engine
