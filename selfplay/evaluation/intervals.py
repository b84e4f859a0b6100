"""95% intervals of means. `tests/selfplay/evaluation/test_coverage.py` measures how often each holds the truth."""

import numpy as np
import scipy  # which loads its parts on first use


def of_mean(values: np.ndarray) -> tuple[float, float]:
    """Student's interval, lengthened on the side of a long tail. Equal values give an interval of no width.

    Student's alone is too short on that side. The correction is Willink's form of Hall's transformation.
    """
    count = len(values)
    mean = float(values.mean())
    if not np.ptp(values):
        return mean, mean
    error = values.std(ddof=1) / np.sqrt(count)
    quantile = scipy.special.stdtrit(count - 1, 0.975)  # of Student's t
    skew = count * np.sum(((values - mean) / values.std(ddof=1)) ** 3) / max(1, (count - 1) * (count - 2))
    bend = abs(skew) / (6 * np.sqrt(count))
    tail = (1 - np.cbrt(1 - 6 * bend * (quantile + bend))) / (2 * bend) if bend > 1e-6 else quantile
    below, above = (quantile, tail) if skew > 0 else (tail, quantile)
    return float(mean - below * error), float(mean + above * error)


def interquartile_mean(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column, the mean without its highest and lowest quarter, and the two ends of its interval.

    With few rows, the middle half can agree by chance, and its own interval is then too short. So the interval is never
    shorter than that of a mean without only the outer tenths. For a single row its ends are NaN.
    """
    ordered = np.sort(values, axis=0)
    count = len(values)
    mean = ordered[count // 4 : count - count // 4].mean(axis=0)
    margin = np.maximum(_trimmed_margin(ordered, count // 4), _trimmed_margin(ordered, count // 10))
    return mean, mean - margin, mean + margin


def _trimmed_margin(ordered: np.ndarray, cut: int) -> np.ndarray:
    """Half the width of Tukey and McLaughlin's interval for the mean without `cut` rows at each end."""
    kept = len(ordered) - 2 * cut
    if kept == 1:
        return np.full(ordered.shape[1:], np.nan)
    winsorised = np.clip(ordered, ordered[cut], ordered[-1 - cut])
    error = np.sqrt(len(ordered) * winsorised.var(axis=0) / (kept * (kept - 1)))
    return scipy.special.stdtrit(kept - 1, 0.975) * error
