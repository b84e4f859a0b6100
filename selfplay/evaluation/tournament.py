"""Plays a round-robin tournament, and rates its players."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tqdm

from agents.policies.policy import Player
from arena.mdp.protocol import Task
from arena.utils.errors import DohyoError
from selfplay.evaluation import ratings
from selfplay.evaluation.episodes import play_pairings
from selfplay.evaluation.nash import nash_mixture

MAX_PLAYERS = 200


@dataclasses.dataclass(frozen=True)
class Standings:
    """A tournament's results. `wins[i, j]` counts the bouts in which player i beat player j."""

    names: list[str]
    wins: np.ndarray
    draws: np.ndarray
    broken: int

    @property
    def points(self) -> np.ndarray:
        return self.wins + self.draws / 2

    def report(self, anchor: str | None = None) -> dict[str, Any]:
        """The ratings and the tables of results, as JSON data in the order of `names`.

        The `anchor` is rated 0. By default it is the first player.
        """
        anchor = anchor or self.names[0]
        points = self.points
        fit = ratings.bradley_terry(points, self.names.index(anchor))
        scores = ratings.scores(points)
        mixture = nash_mixture(scores)
        cycles, cyclicity = ratings.cycles(points)
        columns = {
            "rating": fit.elo,
            "low": fit.elo - fit.margin,
            "high": fit.elo + fit.margin,
            "wins": self.wins.sum(axis=1),
            "draws": self.draws.sum(axis=1),
            "losses": self.wins.sum(axis=0),
            "nash_weight": mixture,
            "nash_score": scores @ mixture,
        }
        players = [{"name": name} | {k: v[i].item() for k, v in columns.items()} for i, name in enumerate(self.names)]
        return {
            "players": players,
            "anchor": anchor,
            "scores": scores.tolist(),
            "wins": self.wins.tolist(),
            "draws": self.draws.tolist(),
            "cyclicity": cyclicity,
            "cycles": cycles,
            "broken": self.broken,
        }


def tournament(task: Task, players: Mapping[str, Player], episodes: int = 100, seed: int = 0) -> Standings:
    """Plays `episodes` bouts between every two players.

    Every bout has a start of its own, because the ratings' intervals take the bouts to be independent.
    """
    check_field(len(players))
    if not task.is_game:
        raise DohyoError(f"The task {task.settings.name!r} has no opponent, so there is no tournament.")
    pairings = list(itertools.combinations(range(len(players)), 2))
    wins, draws = np.zeros((2, len(players), len(players)), int)
    broken = 0
    played = play_pairings(task, list(players.values()), pairings, episodes, seed, same_starts=False)
    bar = tqdm.tqdm(played, total=len(pairings), unit="pair", leave=False, disable=None)
    for results, (a, b) in zip(bar, pairings, strict=True):
        wins[a, b] = np.sum(results.outcome > 0)
        wins[b, a] = np.sum(results.outcome < 0)
        draws[a, b] = draws[b, a] = np.sum(results.outcome == 0)
        broken += results.broken
    return Standings(list(players), wins, draws, broken)


def check_field(players: int) -> None:
    """Refuses a tournament with too few or too many players."""
    if not 2 <= players <= MAX_PLAYERS:
        raise DohyoError(f"A tournament takes 2 to {MAX_PLAYERS} different policies, not {players}.")
