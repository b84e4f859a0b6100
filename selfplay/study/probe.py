"""A linear probe, which measures how well the phase can be read from a policy's activations."""

from typing import Any

import numpy as np
from jaxtyping import Float

from selfplay.study.statistics import interval

LEAST_EPISODES, MOST_EPISODES = 10, 256
"""The fewest and the most episodes of each phase that a probe uses."""
_FOLDS = 5
_SHUFFLES = 199
_RIDGE = 0.1


def probe(activations: Float[np.ndarray, "episodes phases units"]) -> dict[str, Any]:
    """Fits a ridge regression to the phase, and tests it on starts that it has not seen in any phase.

    As a control, it does the same with the phases of each start shuffled.
    """
    episodes, phases, _ = activations.shape
    rows = np.nan_to_num(activations).reshape(episodes * phases, -1).astype(float)
    random = np.random.default_rng(0)
    true = np.tile(np.arange(phases), (1, episodes, 1))
    labels = np.concatenate([true, random.permuted(np.tile(true, (_SHUFFLES, 1, 1)), axis=2)]).reshape(-1, len(rows))
    guesses = np.empty_like(labels)
    folds = np.repeat(np.arange(episodes) % _FOLDS, phases)
    for fold in range(_FOLDS):
        held = folds == fold
        scaled = (rows - rows[~held].mean(axis=0)) / np.maximum(rows[~held].std(axis=0), 1e-6)
        gram = scaled @ scaled[~held].T / scaled.shape[1]
        # In the dual form, one solve serves every labelling.
        weights = np.linalg.solve(gram[~held] + _RIDGE * np.eye(np.sum(~held)), gram[held].T).T
        guesses[:, held] = (weights @ np.eye(phases)[labels[:, ~held]]).argmax(axis=2)
    right = (guesses == labels).reshape(-1, episodes, phases)
    accuracy, *shuffled = right.mean(axis=(1, 2))
    return {
        "accuracy": _accuracy(right.mean(axis=2)),
        "by_phase": right[0].mean(axis=0).tolist(),
        "shuffled": float(np.mean(shuffled)),
        "chance": 1 / phases,
        "p": float((1 + np.sum(np.array(shuffled) >= accuracy)) / (1 + _SHUFFLES)),
        "episodes": episodes,
    }


def _accuracy(right: Float[np.ndarray, "labellings episodes"]) -> dict[str, float | None]:
    """The mean of the first row, which has the true labels, with its 95% interval.

    Each fold is fitted to the others, so their errors go together, and the mean varies more than that of independent
    episodes would. The shuffled labellings show by how much, and the deviations are scaled up to match.
    """
    true = right[0]
    shuffled = right[1:]
    if_independent = shuffled.var(axis=1, ddof=1).mean() / len(true)
    inflation = max(1.0, shuffled.mean(axis=1).var() / if_independent) if if_independent else 1.0
    mean = float(true.mean())
    return interval(mean + np.sqrt(inflation) * (true - mean), 0, 1) | {"mean": mean}
