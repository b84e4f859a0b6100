"""Plays whole episodes with frozen policies, and gathers their results."""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from agents.policies.policy import Player
from arena.mdp.protocol import State, Task
from arena.utils import trees
from selfplay.evaluation import stepping
from selfplay.store.players import showing_for

Watcher = Callable[[np.ndarray, State, State], None]
"""Called after each step with each world's episode number (-1 if it is idle) and the states before and after."""


@dataclasses.dataclass(frozen=True)
class Results:
    """The results from the first player's point of view. Each array has one row for each completed episode."""

    is_game: bool
    side: np.ndarray
    """The team that the first player was on."""
    outcome: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    summary: dict[str, np.ndarray]
    """The task's summary of each episode, and the episode's mean of each of the task's metrics."""
    broken: int
    """The number of episodes in which the physics failed. They have no row."""
    roles: tuple[str, ...] = ()
    """Each team's role, if the two differ."""
    pooled: dict[str, float] = dataclasses.field(default_factory=dict)
    """Figures of all the episodes together, such as a share of their goals."""

    def report(self) -> dict[str, Any]:
        """A summary with counts as integers and means as floats. Means are left out if there are no episodes."""
        series = {"mean_return": self.returns, "mean_ep_len": self.lengths, **self.summary}
        counts = {"num_eps": len(self.outcome), "broken": self.broken}
        if self.is_game:
            series["win_rate"] = self.outcome > 0
            series |= {f"win_rate/{role}": self.outcome[self.side == team] > 0 for team, role in enumerate(self.roles)}
            counts |= {name: int(np.sum(self.outcome == sign)) for name, sign in _OUTCOMES.items()}
        return counts | {name: float(values.mean()) for name, values in series.items() if len(values)} | self.pooled

    def endings(self) -> dict[str, dict[str, int]]:
        """Counts the wins, losses and draws that each ending caused. An episode can have several endings at once."""
        rules = {name.removeprefix(_ENDED_BY): hit for name, hit in self.summary.items() if name.startswith(_ENDED_BY)}
        return {
            verdict: {rule: int(hit[self.outcome == sign].sum()) for rule, hit in rules.items()}
            for verdict, sign in _OUTCOMES.items()
        }


_IDLE_SHARE = 1 / 32  # This share of the worlds may wait for a new episode while the others play on.
_ENDED_BY = "ended_by/"
_OUTCOMES = {"wins": 1, "losses": -1, "draws": 0}


def worlds_for(episodes: int) -> int:
    """The number of worlds that `play` steps at once."""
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
    """Plays `episodes` episodes, each to its end.

    In a game, `player` starts on the first team. With `swap`, it changes sides from one episode to the next. Without an
    `opponent`, it plays against itself. Each policy observes the features that it was trained on.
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
    """Yields the result of `play` for each pair of indices into `players`, in order.

    Without `same_starts`, episode numbers continue from one pairing to the next, so all bouts are independent. All
    pairings share the worlds, and each kind of player is compiled once. Without a watcher, the device plays many steps
    at a time, on every engine but `native`.
    """
    task = showing_for(task, players)
    schedule = _Schedule(task, np.array(pairings), episodes, swap, same_starts)
    groups = stepping.group_players(players)
    key = jax.random.PRNGKey(seed)
    batch = stepping.begin(task, groups, key, schedule.numbers, schedule.seated)
    scores = _Scores(task, schedule)
    # `native` calls the host on every step anyway, and JAX won't cache a program that includes such a call.
    loops_on_device = watcher is None and task.engine_name != "native"
    reported = 0
    while reported < len(pairings):
        if loops_on_device:
            batch, rows = stepping.advance_many(task, groups, key, batch, schedule.worlds_wanted)
            seen, lengths, rows = jax.device_get((batch.state.replace(world=None, obs={}), batch.lengths, rows))
        else:
            before = batch.state
            batch = stepping.advance(task, groups, key, batch)
            if watcher is not None:
                watcher(np.where(schedule.is_live, schedule.jobs, -1), before, batch.state)
            seen, lengths = jax.device_get((batch.state.replace(world=None, obs={}), batch.lengths))
            rows = trees.take((seen.reward, seen.metrics), None)
        scores.add(seen, lengths, *rows)
        ended = seen.done & schedule.is_live
        schedule.replace(ended)
        if (free := ended & schedule.is_live).any():
            batch = stepping.restart(task, key, batch, free, schedule.numbers, schedule.seated)
            scores.clear(free)
        while reported < schedule.finished_pairings:
            yield _tabulate(task, scores.rows.pop(reported, {}), [*seen.summary, *seen.metrics], episodes)
            reported += 1


class _Schedule:
    """Which episode each world is playing. A job counts episodes through all the pairings, from 0."""

    def __init__(self, task: Task, pairs: np.ndarray, episodes: int, swap: bool, same_starts: bool) -> None:
        self._teams = np.array(task.teams)
        self._pairs = pairs
        self._episodes = episodes
        self._swaps = task.is_game and swap
        self._total = len(pairs) * episodes
        self._starts = episodes if same_starts else self._total
        self.jobs = np.arange(worlds_for(self._total))
        self._next_job = len(self.jobs)

    @property
    def is_live(self) -> np.ndarray:
        return self.jobs < self._total

    @property
    def numbers(self) -> np.ndarray:
        return self.jobs % self._starts

    @property
    def pairings(self) -> np.ndarray:
        return self.jobs // self._episodes

    @property
    def sides(self) -> np.ndarray:
        """The team that the first player of each world's pairing plays for."""
        return self.numbers % 2 * self._swaps

    @property
    def seated(self) -> np.ndarray:
        is_second = self._teams[None] != self.sides[:, None]
        seated = self._pairs[self.pairings[:, None] % len(self._pairs), is_second.astype(int)]
        return np.where(self.is_live[:, None], seated, stepping.NOBODY)

    @property
    def finished_pairings(self) -> int:
        return min(int(self.pairings.min()), len(self._pairs))

    @property
    def worlds_wanted(self) -> int:
        """How many worlds must be free before it pays to stop the device and give them new episodes."""
        waiting = self._total - self._next_job
        worlds = len(self.jobs)
        return worlds if waiting <= 0 else min(waiting, math.ceil(worlds * _IDLE_SHARE))

    def replace(self, ended: np.ndarray) -> None:
        """Gives the next jobs to the worlds whose episodes have ended, so that long episodes are sampled fairly."""
        self.jobs = np.where(ended, self._next_job + np.cumsum(ended) - 1, self.jobs)
        self._next_job += int(ended.sum())


class _Scores:
    """Sums each world's rewards and metrics in double precision, and keeps a row for each completed episode."""

    def __init__(self, task: Task, schedule: _Schedule) -> None:
        self._teams = np.array(task.teams)
        self._schedule = schedule
        self._lengths = np.zeros(len(schedule.jobs), int)
        self._totals = np.zeros((len(schedule.jobs), 1))
        self.rows: dict[int, dict[int, tuple[Any, ...]]] = collections.defaultdict(dict)
        """By pairing, and then by episode number."""

    def add(self, last: State, lengths: np.ndarray, rewards: np.ndarray, metrics: dict[str, np.ndarray]) -> None:
        """Takes in the steps that led to the state `last`. `rewards` and `metrics` have a row for each step."""
        schedule = self._schedule
        sides = schedule.sides
        pairings = schedule.pairings
        numbers = schedule.numbers
        own_seats = np.arange(len(sides)), np.argmax(self._teams[None] == sides[:, None], axis=1)
        played = lengths - self._lengths
        for step in range(played.max()):
            row = np.column_stack([rewards[step][own_seats], *(values[step] for values in metrics.values())])
            self._totals = self._totals + np.where((step < played)[:, None], row, 0.0)
        self._lengths = lengths.astype(int)
        outcomes = last.outcome[own_seats]
        summary = last.summary_of(*own_seats)
        for world in np.flatnonzero(last.done & ~last.broken & schedule.is_live):
            total, *metric_totals = self._totals[world]
            length = self._lengths[world]
            figures = [*(values[world] for values in summary.values()), *(x / length for x in metric_totals)]
            self.rows[pairings[world]][numbers[world]] = (sides[world], outcomes[world], total, length, *figures)

    def clear(self, worlds: np.ndarray) -> None:
        self._lengths[worlds] = 0
        self._totals[worlds] = 0.0


def _tabulate(task: Task, rows: dict[int, tuple[Any, ...]], names: list[str], episodes: int) -> Results:
    table = np.array([rows[number] for number in sorted(rows)], float).reshape(-1, 4 + len(names))
    side, outcome, returns, lengths, *figures = table.T
    summary = dict(zip(names, figures, strict=True))
    roles = tuple(task.roles[task.teams.index(team)] for team in (0, 1)) if task.is_game else ()
    roles = roles if len(set(roles)) > 1 else ()
    return Results(task.is_game, side.astype(int), outcome, returns, lengths, summary, episodes - len(rows), roles)
