"""Nash averaging (Balduzzi et al. 2018): a score that entering one player many times can't change."""

import numpy as np
import scipy  # which loads its parts on first use

_SLACK = 1e-7  # what a player may gain against the mixture. Without any, the dual problem has no finite optimum.


def nash_mixture(scores: np.ndarray) -> np.ndarray:
    """Of the mixtures of players that no player beats, the one of greatest entropy.

    `scores[i, j]` is i's points per game against j.
    """
    edges = scores - 0.5

    # The dual has one multiplier for each constraint `edges[i] @ mixture <= 0`, and its mixture is a softmax.
    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        logits = -multipliers @ edges
        return scipy.special.logsumexp(logits) + _SLACK * multipliers.sum(), _SLACK - edges @ scipy.special.softmax(
            logits
        )

    options = {"ftol": 0.0, "gtol": 1e-10, "maxiter": 50_000, "maxfun": 100_000, "maxcor": 50}
    bounds = [(0, None)] * len(edges)
    found = scipy.optimize.minimize(
        dual, np.zeros(len(edges)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return scipy.special.softmax(-found.x @ edges)
