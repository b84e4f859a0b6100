"""Nash averaging (Balduzzi et al., 2018), a score that does not change when a player is entered many times."""

import numpy as np
import scipy  # which loads its parts on first use

_SLACK = 1e-7  # A player may gain this much against the mixture. With no slack, the dual problem has no finite optimum.


def nash_mixture(scores: np.ndarray) -> np.ndarray:
    """The mixture of players with the greatest entropy, among those that no player beats.

    `scores[i, j]` is the points per game that player i takes from player j.
    """
    edges = scores - 0.5

    # The dual has one multiplier for each constraint `edges[i] @ mixture <= 0`, and its mixture is a softmax.
    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        logits = -multipliers @ edges
        value = scipy.special.logsumexp(logits) + _SLACK * multipliers.sum()
        gradient = _SLACK - edges @ scipy.special.softmax(logits)
        return value, gradient

    options = {"ftol": 0.0, "gtol": 1e-10, "maxiter": 50_000, "maxfun": 100_000, "maxcor": 50}
    bounds = [(0, None)] * len(edges)
    found = scipy.optimize.minimize(
        dual, np.zeros(len(edges)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return scipy.special.softmax(-found.x @ edges)
