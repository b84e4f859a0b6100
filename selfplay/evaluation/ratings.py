"""Ratings from games between frozen players.

`points[i, j]` is the points that player i took from player j. A win gives one point, and a draw gives half.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads its parts on first use

from selfplay.league.pool import LOGITS_PER_ELO

Z_95 = 1.959964
PRIOR_ELO = 2000.0
"""The standard deviation of the prior on ratings, in Elo.

It is so wide that it matters only for a player who never wins or never loses.
"""


class Ratings(NamedTuple):
    elo: np.ndarray
    margin: np.ndarray
    """Half the width of the 95% interval of each player's lead over the anchor."""


def bradley_terry(points: np.ndarray, anchor: int = 0) -> Ratings:
    """The most probable ratings, on Elo's scale with the anchor at 0. Intervals come from the fit's curvature."""
    games = points + points.T
    precision = (PRIOR_ELO * LOGITS_PER_ELO) ** -2

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        leads = np.subtract.outer(logits, logits)
        gradient = (games * scipy.special.expit(leads) - points).sum(axis=1) + precision * logits
        return -(points * scipy.special.log_expit(leads)).sum() + precision * logits @ logits / 2, gradient

    def curvature(logits: np.ndarray) -> np.ndarray:
        p = scipy.special.expit(np.subtract.outer(logits, logits))
        information = games * p * (1 - p)
        return np.diag(information.sum(axis=1) + precision) - information

    start = np.zeros(len(points))
    logits = scipy.optimize.minimize(cost, start, jac=True, hess=curvature, method="trust-exact", tol=1e-8).x
    covariance = np.linalg.inv(curvature(logits))
    variance = covariance.diagonal() + covariance[anchor, anchor] - 2 * covariance[anchor]
    return Ratings((logits - logits[anchor]) / LOGITS_PER_ELO, Z_95 * np.sqrt(np.abs(variance)) / LOGITS_PER_ELO)


def wilson(successes: np.ndarray | float, trials: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval for a rate. With no trials it runs from 0 to 1."""
    centre = successes + Z_95**2 / 2
    total = trials + Z_95**2
    spread = Z_95 * np.sqrt(successes * (trials - successes) / np.maximum(trials, 1) + Z_95**2 / 4)
    return np.clip((centre - spread) / total, 0, 1), np.clip((centre + spread) / total, 0, 1)


def scores(points: np.ndarray) -> np.ndarray:
    """The points per game of each pair. A pair that hasn't played gets 0.5."""
    games = points + points.T
    return np.divide(points, games, out=np.full(points.shape, 0.5), where=games > 0)


def cycles(points: np.ndarray) -> tuple[int, float]:
    """The number of triples of players that beat each other in a cycle, and their share of all triples.

    Only triples whose three results are all significant are counted.
    """
    beats = (wilson(points, points + points.T)[0] > 0.5).astype(int)
    circles = int(np.trace(beats @ beats @ beats)) // 3
    ladders = int((beats @ beats * beats).sum())
    return circles, circles / max(1, circles + ladders)
