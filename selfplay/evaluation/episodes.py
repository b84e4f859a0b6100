"""Playing whole episodes with frozen policies."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from agents.policies.policy import Player
from agents.policies.stacking import act_in_turn, nothing_held
from arena.mdp.protocol import Observation, State, Task
from arena.utils import trees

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
    roles: tuple[str, ...] = ()
    """Each team's, if they differ."""

    def report(self) -> dict[str, Any]:
        """Counts as integers, and means as floats. A mean of no episodes is left out."""
        series = {"mean_return": self.returns, "mean_ep_len": self.lengths, **self.summary}
        counts = {"num_eps": len(self.outcome), "broken": self.broken}
        if self.is_game:
            series["win_rate"] = self.outcome > 0
            series |= {f"win_rate/{role}": self.outcome[self.side == team] > 0 for team, role in enumerate(self.roles)}
            counts |= {name: int(np.sum(self.outcome == sign)) for name, sign in _OUTCOMES.items()}
        return counts | {name: float(values.mean()) for name, values in series.items() if len(values)}

    def endings(self) -> dict[str, dict[str, int]]:
        """For wins, losses and draws, how many each of the task's endings brought about. Two can come at once."""
        rules = {name.removeprefix(_ENDED_BY): hit for name, hit in self.summary.items() if name.startswith(_ENDED_BY)}
        return {
            verdict: {rule: int(hit[self.outcome == sign].sum()) for rule, hit in rules.items()}
            for verdict, sign in _OUTCOMES.items()
        }


_NO_EPISODE = 2**31 - 1
_ENDED_BY = "ended_by/"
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
    swap: bool = True,
) -> Results:
    """Plays every episode to its end.

    In a game, `player` has the first team and then, if they `swap`, each in turn. With no `opponent` it plays itself.
    """
    players, pairing = ([player], (0, 0)) if opponent is None else ([player, opponent], (0, 1))
    return next(play_pairings(task, players, [pairing], episodes, seed, watcher, swap))


def play_pairings(
    task: Task,
    players: Sequence[Player],
    pairings: Sequence[tuple[int, int]],
    episodes: int,
    seed: int,
    watcher: Watcher | None = None,
    swap: bool = True,
    same_starts: bool = True,
) -> Iterator[Results]:
    """What `play` gives for each pair of indices into `players`, in order.

    Without `same_starts`, episode numbers run on from pairing to pairing, so that no two bouts share their luck.
    All pairings share the worlds. Physics compiles once, and acting once for each kind of player.
    """
    total, players = len(pairings) * episodes, jax.device_put(list(players))
    starts = episodes if same_starts else total
    key, worlds = jax.random.PRNGKey(seed), worlds_for(total)
    teams, pairs = np.array(task.teams), np.array(pairings)
    jobs, next_job, reported = np.arange(worlds), worlds, 0
    lengths, totals = np.zeros(worlds, int), np.zeros((worlds, 1))
    rows: dict[int, dict[int, tuple[Any, ...]]] = collections.defaultdict(dict)
    state, held = start(task, key, jobs % starts), [nothing_held(each, worlds, len(teams)) for each in players]
    while reported < len(pairings):
        pairing = jobs // episodes
        numbers = jobs % starts
        sides, is_live = numbers % 2 * (task.is_game and swap), jobs < total
        # For each seat of each world, who sits there. A world with nothing left to play has nobody.
        seated = pairs[pairing[:, None] % len(pairs), (teams[None] != sides[:, None]).astype(int)]
        seated, action = np.where(is_live[:, None], seated, -1), _no_action(task, worlds)
        for index in np.unique(seated[is_live]):
            player, seats = players[index], seated == index
            action, held[index] = act(task, player, state.obs, key, numbers, lengths, seats, action, held[index])
        before, state = state, _step(task, state, action)
        if watcher is not None:
            watcher(np.where(is_live, jobs, -1), before, state)
        seen = jax.device_get(state.replace(world=None, obs={}))
        own = (np.arange(worlds), np.argmax(teams[None] == sides[:, None], axis=1))
        lengths, totals = lengths + 1, totals + np.column_stack([seen.reward[own], *seen.metrics.values()])
        for world in np.flatnonzero(seen.done & ~seen.broken & is_live):
            figures = [*(values[world] for values in seen.summary.values()), *totals[world, 1:] / lengths[world]]
            row = (sides[world], seen.outcome[own][world], totals[world, 0], lengths[world], *figures)
            rows[pairing[world]][numbers[world]] = row
        # A world that is free takes the next episode, so that long episodes aren't sampled less than short ones.
        jobs = np.where(seen.done, next_job + np.cumsum(seen.done) - 1, jobs)
        next_job += seen.done.sum()
        lengths, totals = np.where(seen.done, 0, lengths), np.where(seen.done[:, None], 0.0, totals)
        if seen.done.any():
            state = _restart(task, state, key, jobs % starts)
        while reported < min(jobs.min() // episodes, len(pairings)):
            yield _tabulate(task, rows.pop(reported, {}), [*state.summary, *state.metrics], episodes)
            reported += 1


def _tabulate(task: Task, rows: dict[int, tuple[Any, ...]], names: list[str], episodes: int) -> Results:
    table = np.array([rows[number] for number in sorted(rows)], float).reshape(-1, 4 + len(names))
    side, outcome, returns, lengths, *figures = table.T
    summary = dict(zip(names, figures, strict=True))
    roles = tuple(task.roles[task.teams.index(team)] for team in (0, 1)) if task.is_game else ()
    roles = roles if len(set(roles)) > 1 else ()
    return Results(task.is_game, side.astype(int), outcome, returns, lengths, summary, episodes - len(rows), roles)


def _no_action(task: Task, worlds: int) -> Array:
    shape = (worlds, task.num_players)
    return jnp.zeros(shape, jnp.int32) if task.discrete else jnp.zeros((*shape, task.action_size), jnp.float32)


_jit_for_task = functools.partial(jax.jit, static_argnums=0)


@_jit_for_task
def start(task: Task, key: Array, numbers: Array) -> State:
    return jax.vmap(lambda number: task.reset(jax.random.fold_in(key, number)))(numbers)


@_jit_for_task
def _restart(task: Task, state: State, key: Array, numbers: Array) -> State:
    """Worlds whose episode has ended begin the one in `numbers`."""
    return trees.select(state.done, start(task, key, numbers), state)


@_jit_for_task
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
    """`action`, with the player's own in its `seats`, and the commands that it now holds."""

    def in_one_world(obs: Observation, number: Array, length: Array, held: Array) -> tuple[Array, Array]:
        step_key = jax.random.fold_in(jax.random.fold_in(jax.random.fold_in(key, _NO_EPISODE), number), length)
        return act_in_turn(player, obs, task.spaces, step_key, length, held)

    with jax.default_matmul_precision("highest"):
        own, held = jax.vmap(in_one_world)(obs, numbers, lengths, held)
    return trees.select(seats, own.astype(action.dtype), action), held


@_jit_for_task
def _step(task: Task, state: State, action: Array) -> State:
    return jax.vmap(task.step)(state, action)
