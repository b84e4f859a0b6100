"""A wrapper that starts a new episode whenever one ends."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from arena.engines import Physics
from arena.mdp.protocol import Observation, State, Task, Wrapper
from arena.utils import trees
from arena.utils.errors import DohyoError


class AutoResetState(State):
    """After an episode ends, `world` and `obs` belong to the next episode. The other fields describe the last step."""

    final_obs: Observation = struct.field(kw_only=True)
    """The observation that the step led to, before any reset."""
    episode_return: Float[Array, "*worlds players"] = struct.field(kw_only=True)
    episode_length: Int[Array, "*worlds"] = struct.field(kw_only=True)
    key: Array = struct.field(kw_only=True)


class AutoReset(Wrapper[Task]):
    """Wraps a task so that `step` can be called for ever. It draws a fresh start whenever an episode ends."""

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

    def set_physics(self, state: State, physics: Physics) -> State:
        return self.task.set_physics(state, physics)

    def step(self, state: AutoResetState, action: Array) -> AutoResetState:  # type: ignore[override]
        key, start_key = jax.random.split(state.key)
        # The task gets only `world` and `obs` from the last step, so an ended episode can't leak into the next one.
        fresh = self.task.reset(start_key)
        stepped = self.task.step(fresh.replace(world=state.world, obs=state.obs), action)
        if self.task.adapts_starts:
            fresh = self.task.restart(start_key, stepped)
        world, obs = trees.select(stepped.done, (fresh.world, fresh.obs), (stepped.world, stepped.obs))
        return AutoResetState(
            **vars(stepped.replace(world=world, obs=obs)),
            final_obs=stepped.obs,
            episode_return=jnp.where(state.done, 0.0, state.episode_return) + stepped.reward,
            episode_length=jnp.where(state.done, 0, state.episode_length) + 1,
            key=key,
        )
