"""Starts a new episode whenever one ends."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from arena.mdp.protocol import Observation, State, Task, Wrapper
from arena.utils import trees
from arena.utils.errors import DohyoError


class AutoResetState(State):
    """After an ending, `world` and `obs` are the next episode's. The rest tells of the step just played."""

    final_obs: Observation = struct.field(kw_only=True)
    """What the step led to, before any reset."""
    episode_return: Float[Array, "*worlds players"] = struct.field(kw_only=True)
    episode_length: Int[Array, "*worlds"] = struct.field(kw_only=True)
    key: Array = struct.field(kw_only=True)


class AutoReset(Wrapper[Task]):
    """Wraps a task so that `step` can be called for ever, with a fresh start for each episode."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if self.resets_itself:
            raise DohyoError("This task is in an AutoReset already, and needs no second one.")
        self.resets_itself = True

    def reset(self, key: Array) -> AutoResetState:
        key, start_key = jax.random.split(key)
        state = self.task.reset(start_key)
        return AutoResetState(
            **vars(state),
            final_obs=state.obs,
            episode_return=jnp.zeros_like(state.reward),
            episode_length=jnp.zeros((), jnp.int32),
            key=key,
        )

    def step(self, state: AutoResetState, action: Array) -> AutoResetState:  # type: ignore[override]
        key, start_key = jax.random.split(state.key)
        # The task sees a clean slate, so nothing of an ended episode reaches the next but through `world`.
        fresh = self.task.reset(start_key)
        stepped = self.task.step(fresh.replace(world=state.world, obs=state.obs), action)
        world, obs = trees.select(stepped.done, (fresh.world, fresh.obs), (stepped.world, stepped.obs))
        return AutoResetState(
            **vars(stepped.replace(world=world, obs=obs)),
            final_obs=stepped.obs,
            episode_return=jnp.where(state.done, 0.0, state.episode_return) + stepped.reward,
            episode_length=jnp.where(state.done, 0, state.episode_length) + 1,
            key=key,
        )
