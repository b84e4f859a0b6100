"""Steps a batch of episodes with frozen players. Matches, studies and the live page all play through these functions.

`advance` compiles acting and physics separately, so a change of players does not compile the physics again.
`advance_many` compiles them together, once for each mix of kinds of player, and saves waiting for the device.
An episode's randomness depends only on the seed and its number, and not on the world that plays it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Int

from agents.policies.policy import Player
from agents.policies.stacking import act_in_turn, nothing_held
from arena.mdp.protocol import Observation, State, Task
from arena.utils import trees
from arena.utils.jit import classes_in, jit_by_class

NOBODY = -1
"""Stands in `Batch.seated` for every seat of a world that has no episode to play."""
_MOST_STEPS = 32  # in one call of `advance_many`, which Ctrl-C can't interrupt
_ACTION_STREAM = 2**31 - 1  # a stream of random keys that no episode's number reaches

_jit_for_task = functools.partial(jax.jit, static_argnums=0)
_jit_for_players = functools.partial(jit_by_class, static_argnums=0)


class PlayerGroup(struct.PyTreeNode):
    """Players that differ only in their weights, and so share their compiled code."""

    players: Any
    """The players, stacked along a new first axis."""
    indices: Int[Array, " players"]
    """The place of each one in the list that `group_players` was given."""


class Batch(struct.PyTreeNode):
    """Episodes in progress, one in each world."""

    state: State
    numbers: Int[ArrayLike, " worlds"]
    """Each episode's number, which seeds its start and its actions."""
    lengths: Int[ArrayLike, " worlds"]
    """The steps that each episode has had."""
    seated: Int[ArrayLike, "worlds seats"]
    """The index of the player in each seat."""
    held: list[Array]
    """For each group, the commands and the memory that its players hold, shaped (players, worlds, seats, size)."""

    @property
    def is_playing(self) -> Bool[Array, " worlds"]:
        return ~self.state.done & jnp.all(self.seated != NOBODY, axis=1)


def group_players(players: Sequence[Player]) -> list[PlayerGroup]:
    """Sorts players into groups of the same classes, structure and shapes."""
    kinds: dict[Any, list[int]] = {}
    for index, player in enumerate(players):
        leaves, structure = jax.tree.flatten(player)
        shapes = tuple((jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
        kinds.setdefault((classes_in(player), structure, shapes), []).append(index)
    return [
        PlayerGroup(_stack([players[index] for index in indices]), jax.device_put(np.array(indices, np.int32)))
        for indices in kinds.values()
    ]


def begin(task: Task, groups: list[PlayerGroup], key: Array, numbers: np.ndarray, seated: np.ndarray) -> Batch:
    """A batch in which the episodes with these numbers are about to take their first step."""
    held = [nothing_held(group.players, len(group.indices), *seated.shape) for group in groups]
    return Batch(start(task, key, numbers), numbers, np.zeros_like(numbers), seated, held)


def restart(task: Task, key: Array, batch: Batch, free: np.ndarray, numbers: np.ndarray, seated: np.ndarray) -> Batch:
    """Begins a new episode in each `free` world. `numbers` and `seated` have a row for every world."""
    state = _select(free, start(task, key, numbers), batch.state)
    return batch.replace(state=state, numbers=numbers, lengths=np.where(free, 0, batch.lengths), seated=seated)


def advance(task: Task, groups: list[PlayerGroup], key: Array, batch: Batch) -> Batch:
    """Plays one step in every world. A world whose episode has ended keeps its last state."""
    action, held = _act_all(task, groups, key, batch.replace(state=batch.state.replace(world=None)))
    return _step_playing(task, batch.replace(held=None), action).replace(held=held)


@_jit_for_players
def advance_many(
    task: Task, groups: list[PlayerGroup], key: Array, batch: Batch, wanted: int
) -> tuple[Batch, tuple[Array, dict[str, Array]]]:
    """Repeats `advance` on the device until `wanted` worlds are free, or for a limited number of steps.

    It also returns each step's reward and metrics, shaped (steps, worlds, ...). A world's rows count only for as many
    steps as its length has grown.
    """

    def goes_on(carry: tuple[Array, Batch, Any]) -> Array:
        steps, batch, _ = carry
        return (steps < _MOST_STEPS) & (jnp.sum(~batch.is_playing) < wanted)

    def play_step(carry: tuple[Array, Batch, Any]) -> tuple[Array, Batch, Any]:
        steps, batch, rows = carry
        batch = advance(task, groups, key, batch)
        rows = jax.tree.map(lambda old, new: old.at[steps].set(new), rows, (batch.state.reward, batch.state.metrics))
        return steps + 1, batch, rows

    blank = trees.repeat((batch.state.reward, batch.state.metrics), _MOST_STEPS)
    _, batch, rows = jax.lax.while_loop(goes_on, play_step, (jnp.int32(0), batch, blank))
    return batch, rows


@_jit_for_task
def start(task: Task, key: Array, numbers: Array) -> State:
    """The first state of each of the episodes with these numbers."""
    return jax.vmap(lambda number: task.reset(jax.random.fold_in(key, number)))(numbers)


@_jit_for_players
def act(
    task: Task,
    player: Player,
    obs: Observation,
    key: Array,
    numbers: Array,
    lengths: Array,
    seats: Array,
    action: Array,
    held: Array,
) -> tuple[Array, Array]:
    """Writes the player's actions into its `seats` of `action`. It also returns what it now holds."""

    def in_one_world(obs: Observation, number: Array, length: Array, held: Array) -> tuple[Array, Array]:
        episode_key = jax.random.fold_in(jax.random.fold_in(key, _ACTION_STREAM), number)
        return act_in_turn(player, obs, task.spaces, jax.random.fold_in(episode_key, length), length, held)

    with jax.default_matmul_precision("highest"):
        own, held = jax.vmap(in_one_world)(obs, numbers, lengths, held)
    return trees.select(seats, own.astype(action.dtype), action), held


@_jit_for_task
def step(task: Task, state: State, action: Array) -> State:
    """Plays `action` in every world. Callers whose players act on the host use this in place of `advance`."""
    return jax.vmap(task.step)(state, action)


_stack = jit_by_class(trees.stack)
_select = jit_by_class(trees.select)


@_jit_for_task
def _step_playing(task: Task, batch: Batch, action: Array) -> Batch:
    playing = batch.is_playing
    state = trees.select(playing, step(task, batch.state, action), batch.state)
    return batch.replace(state=state, lengths=jnp.where(playing, batch.lengths + 1, batch.lengths))


@_jit_for_players
def _act_all(task: Task, groups: list[PlayerGroup], key: Array, batch: Batch) -> tuple[Array, list[Array]]:
    shape = jnp.shape(batch.seated)
    action = jnp.zeros(shape, jnp.int32) if task.discrete else jnp.zeros((*shape, task.action_size), jnp.float32)
    all_held = []
    for group, held in zip(groups, batch.held, strict=True):
        action, held = _act_group(task, group, key, batch, action, held)
        all_held.append(held)
    return action, all_held


def _act_group(
    task: Task, group: PlayerGroup, key: Array, batch: Batch, action: Array, held: Array
) -> tuple[Array, Array]:
    """Only the players that have a seat act, so a step of a large tournament costs little more than one of a match."""
    seats = group.indices[:, None, None] == jnp.asarray(batch.seated)[None]
    has_seat = seats.any(axis=(1, 2))
    rows = jnp.flatnonzero(has_seat, size=len(has_seat))

    def take_turn(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        action, held = carry
        row = rows[turn]
        player = trees.take(group.players, row)
        moment = key, batch.numbers, batch.lengths
        action, own = act(task, player, batch.state.obs, *moment, seats[row], action, held[row])
        return action, held.at[row].set(own)

    return jax.lax.fori_loop(0, has_seat.sum(), take_turn, (action, held))
