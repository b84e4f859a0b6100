"""Interquartile means over seeds, after Agarwal et al. (2021), with 95% intervals."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from selfplay.evaluation.intervals import interquartile_mean

_POINTS = 100


def curve(seeds: Sequence[Float[np.ndarray, "_ 2"]]) -> Float[np.ndarray, "points 4"]:
    """Turns each seed's rows of step and value into rows of step, mean, and the two ends of a 95% interval.

    The last row comes from the seeds' last values. One seed gives no interval, so its ends are NaN.
    """
    steps = np.unique(np.concatenate([rows[:, 0] for rows in seeds]))
    steps = steps[np.linspace(len(steps) - 1, 0, min(len(steps), _POINTS)).round().astype(int)[::-1]]
    values = np.array([np.interp(steps, *rows.T) for rows in seeds])
    return np.column_stack([steps, *interquartile_mean(values)])
