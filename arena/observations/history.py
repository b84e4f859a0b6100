"""Builds a policy's input from named values, step by step. It is how a bot computes what `Observer` does in a task."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from arena.observations.selection import Entry


class History:
    """Keeps the last few steps of one episode, for a policy that reads the features called `names`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._entries = [Entry.parse(name) for name in names]
        depth = 1 + max(entry.age for entry in self._entries)
        self._steps: collections.deque[Mapping[str, float]] = collections.deque(maxlen=depth)

    def add(self, seen: Mapping[str, float]) -> np.ndarray:
        """Records a control step, and returns the policy's input. The first step stands in for all earlier ones."""
        self._steps.appendleft(seen)
        oldest = len(self._steps) - 1
        return np.array([self._steps[min(entry.age, oldest)][entry.source] for entry in self._entries])
