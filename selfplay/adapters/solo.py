"""Turns any task into a one-player task, which is what most libraries expect."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

import arena
from agents.policies.stacking import act_in_turn, nothing_held
from arena.utils import trees
from arena.utils.errors import DohyoError
from selfplay.store.players import PUSHER, load_player, showing_for
from selfplay.store.shipped import SHIPPED


class SoloWorld(struct.PyTreeNode):
    inner: arena.State
    key: Array
    steps: Array
    held: Array
    """The commands that the other players are holding, if they play through a controller."""


class Solo(arena.Task):
    """The task `name`, with `opponent` in every seat but `player`'s. Other keywords go to `arena.make`."""

    def __init__(
        self, name: str, opponent: str | None = None, opponent_beta: float = 1.0, player: int = 0, **settings: Any
    ) -> None:
        task = arena.make(name, **settings)
        super().__init__(task.settings)
        if player not in range(task.num_players):
            raise DohyoError(f"The task {name!r} has players 0 to {task.num_players - 1}, and no player {player}.")
        if opponent and task.num_players == 1:
            raise DohyoError(f"The task {name!r} has one player, so it takes no opponent.")
        self.spaces = task.spaces
        self._seat = slice(player, player + 1)
        usual = champion if (champion := f"pretrained:{name}") in SHIPPED else PUSHER
        self._others = load_player(opponent or usual, task, opponent_beta) if task.num_players > 1 else None
        self.task = showing_for(task, self._others)

    def reset(self, key: Array) -> arena.State:
        key, start_key = jax.random.split(key)
        held = nothing_held(self._others, self.task.num_players)
        return self._view(SoloWorld(self.task.reset(start_key), key, jnp.zeros((), jnp.int32), held))

    def step(self, state: arena.State, action: Array) -> arena.State:
        inner = state.world.inner
        key, act_key = jax.random.split(state.world.key)
        steps = state.world.steps
        held = state.world.held
        if self._others is not None:
            with jax.default_matmul_precision("highest"):
                joint, held = act_in_turn(self._others, inner.obs, self.task.spaces, act_key, steps, held)
            action = jnp.asarray(joint).at[self._seat].set(action.astype(joint.dtype))
        return self._view(SoloWorld(self.task.step(inner, action), key, steps + 1, held))

    def _view(self, world: SoloWorld) -> arena.State:
        state = world.inner
        own = {
            name: trees.take(getattr(state, name), self._seat) for name in ("obs", "reward", "outcome", "reward_terms")
        }
        return state.replace(world=world, summary=state.summary_of(self._seat.start), **own)
