"""Playing whole episodes with frozen policies."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from agents.policy import Player
from arena import trees
from arena.protocol import State, Task

Watcher = Callable[[np.ndarray, State, State], None]
"""Called on each step with every world's episode number, and its states before and after."""


@dataclasses.dataclass(frozen=True)
class Results:
    """One row for each sound episode, from the first player's point of view."""

    is_game: bool
    side: np.ndarray
    """The team that it played for."""
    outcome: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    summary: dict[str, np.ndarray]
    """The task's summary, and the episode's mean of each of its metrics."""
    broken: int
    """Episodes that the physics failed in. They have no row."""

    def report(self) -> dict[str, Any]:
        """Counts as integers, and means as floats. A mean of no episodes is left out."""
        series = {"mean_return": self.returns, "mean_ep_len": self.lengths, **self.summary}
        counts = {"num_eps": len(self.outcome), "broken": self.broken}
        if self.is_game:
            series["win_rate"] = self.outcome > 0
            counts |= {name: int(np.sum(self.outcome == sign)) for name, sign in _OUTCOMES.items()}
        return counts | {name: float(values.mean()) for name, values in series.items() if len(values)}


_NO_EPISODE = 2**31 - 1
_OUTCOMES = {"wins": 1, "losses": -1, "draws": 0}


def worlds_for(episodes: int) -> int:
    """How many worlds `play` steps at once."""
    return min(episodes, 64 if jax.default_backend() == "cpu" else 4096)


def play(
    task: Task,
    player: Player,
    opponent: Player | None = None,
    episodes: int = 100,
    seed: int = 0,
    watcher: Watcher | None = None,
) -> Results:
    """Plays every episode to its end, with each policy's best actions.

    In a game, `player` changes sides from one episode to the next, and with no `opponent` it plays itself.
    """
    key, worlds = jax.random.PRNGKey(seed), worlds_for(episodes)
    players = jax.device_put((player, player if opponent is None else opponent))
    numbers, next_number = np.arange(worlds), worlds
    lengths, totals = np.zeros(worlds, int), np.zeros((worlds, 1))
    rows: dict[int, tuple[Any, ...]] = {}
    state = _start(task, key, numbers)
    while (numbers < episodes).any():
        sides = numbers % 2 * task.is_game
        before, state = _step(task, players, state, key, numbers, sides, lengths)
        if watcher is not None:
            watcher(np.where(numbers < episodes, numbers, -1), before, state)
        seen = jax.device_get(state.replace(world=None, obs={}))
        own = (np.arange(worlds), np.array([task.teams.index(side) for side in sides]))
        lengths, totals = lengths + 1, totals + np.column_stack([seen.reward[own], *seen.metrics.values()])
        for world in np.flatnonzero(seen.done & ~seen.broken & (numbers < episodes)):
            figures = [*(values[world] for values in seen.summary.values()), *totals[world, 1:] / lengths[world]]
            rows[numbers[world]] = (sides[world], seen.outcome[own][world], totals[world, 0], lengths[world], *figures)
        # A world that is free takes the next episode, so that long episodes aren't sampled less than short ones.
        numbers = np.where(seen.done, next_number + np.cumsum(seen.done) - 1, numbers)
        next_number += seen.done.sum()
        lengths, totals = np.where(seen.done, 0, lengths), np.where(seen.done[:, None], 0.0, totals)
    names = [*state.summary, *state.metrics]
    table = np.array([rows[number] for number in sorted(rows)], float).reshape(-1, 4 + len(names))
    side, outcome, returns, lengths, *figures = table.T
    summary = dict(zip(names, figures, strict=True))
    return Results(task.is_game, side.astype(int), outcome, returns, lengths, summary, broken=episodes - len(rows))


@functools.partial(jax.jit, static_argnums=0)
def _start(task: Task, key: Array, numbers: Array) -> State:
    return jax.vmap(lambda number: task.reset(jax.random.fold_in(key, number)))(numbers)


@functools.partial(jax.jit, static_argnums=0)
def _step(
    task: Task, players: tuple[Player, Player], state: State, key: Array, numbers: Array, sides: Array, lengths: Array
) -> tuple[State, State]:
    """The states before and after one step. Worlds whose episode has ended begin the one in `numbers`."""

    action_key = jax.random.fold_in(key, _NO_EPISODE)

    def step_world(state: State, number: Array, side: Array, length: Array) -> State:
        keys = jax.random.split(jax.random.fold_in(jax.random.fold_in(action_key, number), length))
        with jax.default_matmul_precision("highest"):
            own, other = (player.act(state.obs, task.spaces, key) for player, key in zip(players, keys, strict=True))
        return task.step(state, trees.select(jnp.array(task.teams) == side, own, other))

    state = trees.select(state.done, _start(task, key, numbers), state)
    return state, jax.vmap(step_world)(state, numbers, sides, lengths)
