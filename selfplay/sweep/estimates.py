"""Interquartile means over seeds, with bootstrap intervals, after Agarwal et al. (2021)."""

from collections.abc import Sequence

import numpy as np
import scipy.stats
from jaxtyping import Float

_RESAMPLES, _POINTS = 2000, 100


def curve(seeds: Sequence[Float[np.ndarray, "_ 2"]]) -> Float[np.ndarray, "points 4"]:
    """From each seed's rows of step and value to rows of step, mean, and the low and high end of a 95% interval.

    The last row is that of the seeds' last values.
    """
    steps = np.unique(np.concatenate([rows[:, 0] for rows in seeds]))
    steps = steps[np.linspace(len(steps) - 1, 0, min(len(steps), _POINTS)).round().astype(int)[::-1]]
    values = np.array([np.interp(steps, *rows.T) for rows in seeds])
    draws = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    low, high = np.percentile(scipy.stats.trim_mean(values[draws], 0.25, axis=1), [2.5, 97.5], axis=0)
    return np.column_stack([steps, scipy.stats.trim_mean(values, 0.25, axis=0), low, high])
