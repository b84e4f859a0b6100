"""A task as a PettingZoo parallel environment, in which the caller plays every seat."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

import arena
from arena.utils.errors import DohyoError, needing_extra
from selfplay.adapters import _stateful

with needing_extra("gym"):
    import pettingzoo

__all__ = ["ParallelEnv"]

ByAgent = dict[str, Any]


class ParallelEnv(pettingzoo.ParallelEnv):
    """A parallel environment whose agents are `player_0`, `player_1` and so on. It takes `arena.make`'s keywords."""

    def __init__(self, task: str = "sumo", render_mode: str | None = None, **settings: Any) -> None:
        settings.setdefault("max_worlds", 1)
        self._task = arena.make(task, **settings)
        self._reset = jax.jit(self._task.reset)
        self._step = jax.jit(self._task.step)
        self._screen = _stateful.Screen(self._task, render_mode)
        self._random = np.random.default_rng()
        self.render_mode = render_mode
        self.metadata = self._screen.metadata | {"name": f"dohyo_{task}_v0"}
        self.possible_agents = [f"player_{index}" for index in range(self._task.num_players)]
        self.agents: list[str] = []
        self.observation_spaces = {agent: _stateful.observation_space(self._task) for agent in self.possible_agents}
        self.action_spaces = {agent: _stateful.action_space(self._task) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._state = self._reset(_stateful.draw_keys(self._random))
        self.agents = list(self.possible_agents)
        return self._by_agent(np.array(self._state.obs["state"])), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise DohyoError("No episode is in progress. Call reset.")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise DohyoError(f"There is no action for {', '.join(missing)}.")
        joint = np.stack([_stateful.as_action(self._task, actions[agent]) for agent in self.agents])
        self._state = self._step(self._state, joint)
        seen = _stateful.fetch(self._state)
        seats = range(len(self.agents))
        if seen.done:
            self.agents = []
        return (
            self._by_agent(seen.obs["state"]),
            self._by_agent(seen.reward.tolist()),
            dict.fromkeys(self.possible_agents, seen.terminated.item()),
            dict.fromkeys(self.possible_agents, seen.truncated.item()),
            self._by_agent(_stateful.info(seen, seat) for seat in seats),
        )

    def render(self) -> Any:
        return self._screen.draw(self._state.world)

    def close(self) -> None:
        self._screen.close()

    def _by_agent(self, values: Any) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))
