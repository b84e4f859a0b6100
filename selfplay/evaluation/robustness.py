"""How a policy's results change with one setting of its task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from selfplay.evaluation import intervals, ratings
from selfplay.evaluation.episodes import Results

Estimate = tuple[float, float, float]
"""A mean, and the ends of its 95% interval."""


def estimates(results: Results) -> dict[str, Estimate]:
    """Estimates of how well the policy did, by name. There are none if the physics failed in every episode."""
    if not (count := len(results.returns)):
        return {}
    shares = {"success_rate": results.summary.get("success_rate")}
    if "ended_by/fall" in results.summary and not results.is_game:
        shares["survival"] = 1 - results.summary["ended_by/fall"]
    found = {
        name: (each.mean(), *ratings.wilson(each.sum(), count)) for name, each in shares.items() if each is not None
    }
    for name, each in {"mean_return": results.returns, "mean_ep_len": results.lengths}.items():
        ends = np.array(intervals.of_mean(each))
        if _has_seen_no_early_end(results):
            # A rare fall may not have come up. It would cut an episode's return and length to as little as nothing.
            ends = np.append(ends, ends * ratings.wilson(count, count)[0])
        found[name] = each.mean(), ends.min(), ends.max()
    return {name: (float(mean), float(low), float(high)) for name, (mean, low, high) in found.items()}


def _has_seen_no_early_end(results: Results) -> bool:
    """Whether the task has several ways to end, and yet all episodes were equally long."""
    endings = [name for name in results.summary if name.startswith("ended_by/")]
    return len(endings) > 1 and not np.ptp(results.lengths)


def curves(values: Sequence[Any], found: Sequence[dict[str, Estimate]]) -> dict[str, list[tuple[Any, ...]]]:
    """For each measure, rows that hold a value of the setting and the estimate at that value."""
    names = dict.fromkeys(name for each in found for name in each)
    return {name: [(x, *each[name]) for x, each in zip(values, found, strict=True) if name in each] for name in names}
