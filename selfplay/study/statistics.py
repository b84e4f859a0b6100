"""Intervals, and tests of paired differences."""

import functools

import numpy as np

from selfplay.evaluation import intervals
from selfplay.evaluation.ratings import wilson

_FLIPS, _BLOCK = 40_000, 2**22


def interval(values: np.ndarray, least: float = -np.inf, most: float = np.inf) -> dict[str, float | None]:
    """The mean with its 95% interval. Equal values give none, since a rare event may not have come up."""
    mean = float(values.mean())
    if not np.ptp(values):
        return {"mean": mean, "low": None, "high": None}
    low, high = intervals.of_mean(values)
    return {"mean": mean, "low": max(low, least), "high": min(high, most)}


def rate(outcomes: np.ndarray) -> dict[str, float | None]:
    """The mean of zeros and ones, with Wilson's 95% interval."""
    low, high = map(float, wilson(outcomes.sum(), len(outcomes)))
    return {"mean": float(outcomes.mean()), "low": low, "high": high}


def corrected_p(differences: np.ndarray) -> np.ndarray:
    """A corrected p-value for each column of paired differences, under the hypothesis that no phase matters.

    The signs of each row's differences are flipped at random, and Holm's method corrects for the number of columns. A
    column of zeros can't be significant, so it isn't counted among them.
    """
    p = np.ones(differences.shape[1])
    varied = differences.any(axis=0)
    columns = differences[:, varied].astype(np.float32)
    observed = np.abs(columns.sum(axis=0))
    rounding = 1e-4 * np.abs(columns).sum(axis=0)
    flips = max(1, min(_FLIPS, _BLOCK // len(columns)))
    blocks = 0
    reached = np.zeros(len(observed))
    while blocks * flips < _FLIPS:
        reached += (np.abs(_signs(blocks, flips, len(columns)) @ columns) >= observed - rounding).sum(axis=0)
        blocks += 1
    p[varied] = holm((reached + 1) / (blocks * flips + 1))
    return p


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    corrected = np.empty_like(p)
    corrected[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1.0)
    return corrected


def least_p(differences: np.ndarray) -> float:
    """The smallest p-value that `corrected_p` could give for this many rows and columns."""
    return min(1.0, max(1, int(differences.any(axis=0).sum())) * max(2 * 0.5 ** len(differences), 1 / _FLIPS))


@functools.lru_cache(maxsize=1)
def _signs(seed: int, flips: int, rows: int) -> np.ndarray:
    return np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (flips, rows))
