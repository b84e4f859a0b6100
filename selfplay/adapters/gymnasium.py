"""Gymnasium environments: one player against a chosen opponent. Importing this registers their ids."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from arena.mdp.protocol import State
from arena.utils import trees
from arena.utils.errors import needing_extra
from selfplay.adapters import _stateful
from selfplay.adapters.solo import Solo

with needing_extra("gym"):
    import gymnasium
    from gymnasium.vector import AutoresetMode
    from gymnasium.vector.utils import batch_space

__all__ = ["Env", "VectorEnv"]

Info = dict[str, Any]


class Env(gymnasium.Env):
    """A Gymnasium environment in which one player meets a chosen opponent.

    It takes the keywords `opponent`, `opponent_beta` and `player`, and those of `arena.make`.
    """

    metadata = _stateful.METADATA

    def __init__(self, task: str = "sumo", render_mode: str | None = None, **settings: Any) -> None:
        settings.setdefault("max_worlds", 1)
        self._solo = solo = Solo(task, **settings)
        self._reset = jax.jit(solo.reset)
        self._step = jax.jit(solo.step)
        self._screen = _stateful.Screen(solo.task, render_mode)
        self.observation_space = _stateful.observation_space(solo)
        self.action_space = _stateful.action_space(solo)
        self.render_mode = render_mode
        self.metadata = self._screen.metadata

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self._state = self._reset(_stateful.draw_keys(self.np_random))
        return np.array(self._state.obs["state"])[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        self._state = self._step(self._state, _stateful.as_action(self._solo, action)[None])
        seen = _stateful.fetch(self._state)
        return (
            seen.obs["state"][0],
            seen.reward.item(),
            seen.terminated.item(),
            seen.truncated.item(),
            _stateful.info(seen, 0),
        )

    def render(self) -> Any:
        return self._screen.draw(self._state.world.inner.world)

    def close(self) -> None:
        self._screen.close()


class VectorEnv(gymnasium.vector.VectorEnv):
    """Steps all worlds in one jitted call. A world whose episode has ended resets on its next step."""

    metadata = _stateful.METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, task: str = "sumo", render_mode: str | None = None, **settings: Any) -> None:
        settings.setdefault("max_worlds", num_envs)
        self._solo = solo = Solo(task, **settings)
        self._reset = jax.jit(jax.vmap(solo.reset))
        self._step = jax.jit(jax.vmap(self._step_or_reset))
        self._screen = _stateful.Screen(solo.task, render_mode)
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.metadata = self.metadata | self._screen.metadata
        self.single_observation_space = _stateful.observation_space(solo)
        self.single_action_space = _stateful.action_space(solo)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Info]:
        """Resets all worlds or, with `options={"reset_mask": mask}`, only those in the mask."""
        super().reset(seed=seed)
        fresh = self._reset(_stateful.draw_keys(self.np_random, self.num_envs))
        mask = (options or {}).get("reset_mask")
        self._state: State = fresh if mask is None else trees.select(jnp.asarray(mask), fresh, self._state)
        return np.array(self._state.obs["state"])[:, 0], {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        played = ~np.asarray(self._state.done)
        self._state = self._step(self._state, _stateful.as_action(self._solo, actions, self.num_envs)[:, None])
        seen = _stateful.fetch(self._state)
        info = _stateful.info(seen, 0)
        info |= {f"_{name}": played.copy() for name in info}
        return seen.obs["state"][:, 0], seen.reward[:, 0], seen.terminated, seen.truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        worlds = jax.device_get(self._state.world.inner.world)
        return tuple(self._screen.draw(trees.take(worlds, index), cut=True) for index in range(self.num_envs))

    def close_extras(self, **_: Any) -> None:
        self._screen.close()

    def _step_or_reset(self, state: State, action: Array) -> State:
        return trees.select(state.done, self._solo.reset(state.world.key), self._solo.step(state, action))


_TASKS = ("stand", "walk", "getup", "sumo", "boxing", "run_to_goal", "you_shall_not_pass", "kick_and_defend", "soccer")
for _task in _TASKS:
    _entry_points = {"entry_point": f"{__name__}:Env", "vector_entry_point": f"{__name__}:VectorEnv"}
    gymnasium.register(f"dohyo/{_task.title().replace('_', '')}-v0", kwargs={"task": _task}, **_entry_points)
