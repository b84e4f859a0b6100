"""Dohyo's tasks as Brax environments. To train on Brax's environments, see the tasks `brax` and `playground`."""

from typing import Any

import jax.numpy as jnp
from brax import envs
from jaxtyping import Array

from arena.engines import resolve_engine
from arena.mdp.protocol import State
from arena.utils.errors import DohyoError
from selfplay.adapters.solo import Solo

__all__ = ["Env"]


class Env(envs.Env):
    """A Brax environment in which one player meets a chosen opponent.

    It takes the keywords `opponent`, `opponent_beta` and `player`, and those of `arena.make`.

    Brax leaves time limits to its episode wrapper, so pass `self.episode_length` to that wrapper. The value is None if
    the task has no `max_steps`, and then Brax treats every ending as a termination.
    """

    def __init__(self, task: str = "sumo", **settings: Any) -> None:
        self._solo = Solo(task, **settings)
        self._engine = self._solo.task.engine_name or resolve_engine(settings.get("engine", "auto"), worlds=1)
        if self._solo.discrete:
            raise DohyoError(f"Brax's actions are continuous, and those of {task!r} are discrete.")
        self.episode_length: int | None = getattr(self._solo.task, "max_steps", None)

    def reset(self, rng: Array) -> envs.State:
        state = self._solo.reset(rng)
        return envs.State(
            (state, jnp.zeros((), jnp.int32)), state.obs["state"][0], jnp.zeros(()), jnp.zeros(()), _metrics(state)
        )

    def step(self, state: envs.State, action: Array) -> envs.State:
        before, steps = state.pipeline_state
        inner = self._solo.step(before, action[None])
        is_early = self.episode_length is None or steps + 1 < self.episode_length
        return state.replace(
            pipeline_state=(inner, steps + 1),
            obs=inner.obs["state"][0],
            reward=inner.reward[0],
            done=(inner.terminated | inner.broken | (inner.truncated & is_early)).astype(jnp.float32),
            metrics=state.metrics | _metrics(inner),
        )

    @property
    def observation_size(self) -> int:
        return len(self._solo.spaces.features)

    @property
    def action_size(self) -> int:
        return self._solo.action_size

    @property
    def backend(self) -> str:
        return self._engine


def _metrics(state: State) -> dict[str, Array]:
    """The metrics of one step. Brax sums them over an episode."""
    return {f"reward/{name}": term[0] for name, term in state.reward_terms.items()} | {"outcome": state.outcome[0]}
