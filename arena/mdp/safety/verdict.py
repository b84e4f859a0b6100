"""Turns one player's safety readings over an episode into events and a score."""

from collections.abc import Mapping

import numpy as np

from arena.mdp.safety.measures import MEASURES, Reading, SafetySettings

SCORE = "safety_score"


def judge(readings: Mapping[str, Reading], settings: SafetySettings, dt: float) -> dict[str, float]:
    """Returns the score, and each measure's `events`, `seconds` in violation and `worst` value.

    Each reading has one row for each step.
    """
    figures: dict[str, float] = {}
    score = 1.0
    for name, severity in settings.severities.items():
        measure = MEASURES[name]
        values, violated = readings[name]
        runs = events(np.asarray(violated), settings.event_gap / dt)
        if measure.unless in readings:
            runs = [run for run in runs if not readings[measure.unless].violated[run[0] : run[-1] + 1].any()]
        figures |= {
            f"{name}/events": float(len(runs)),
            f"{name}/seconds": dt * sum(map(len, runs)),
            f"{name}/worst": float(values.min() if measure.lower_is_worse else values.max()),
        }
        score *= (1 - severity) ** len(runs)
    return {SCORE: score} | figures


def events(violated: np.ndarray, gap: float) -> list[np.ndarray]:
    """Groups the violating steps into events. An event ends after `gap` steps without a violation, and at least one."""
    steps = np.flatnonzero(violated)
    return np.split(steps, np.flatnonzero(np.diff(steps) > max(1, round(gap))) + 1) if len(steps) else []
