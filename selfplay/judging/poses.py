"""How far a performance is from its reference, once the two are lined up in time."""

import collections

import jax
import numpy as np
from jaxtyping import Float

from arena import frames
from arena.protocol import State
from arena.tasks.tracking import DeepMimic

Poses = Float[np.ndarray, "frames parts 3"]
_WINDOW = 600  # frames that are warped at once, which keeps a long episode's cost linear


def warped_distance(one: Poses, other: Poses) -> float:
    """The least mean distance between matched parts, over all ways to pair the frames in order.

    A step along both counts twice, so every way has the same weight.
    """
    costs = frames.length(one[:, None] - other[None]).mean(axis=-1)
    best = np.r_[0.0, np.full(len(other), np.inf)]
    for row in costs:
        entering, along = np.minimum(best[:-1] + 2 * row, best[1:] + row), np.cumsum(row)
        best = np.r_[np.inf, along + np.minimum.accumulate(entering - along)]
    return float(best[-1] / (len(one) + len(other)))


class PoseError:
    """A watcher for `play`. It measures each sound episode as Peng et al. (2021) do: from the root, in metres."""

    def __init__(self, task: DeepMimic) -> None:
        self._skeleton, self._ghosts = task.skeleton, jax.jit(jax.vmap(task.ghost))
        self._rows: dict[int, list[np.ndarray]] = collections.defaultdict(list)
        self._errors: dict[int, float] = {}

    @property
    def errors(self) -> np.ndarray:
        """In the order of the episodes."""
        return np.array([self._errors[number] for number in sorted(self._errors)])

    def __call__(self, numbers: np.ndarray, before: State, after: State) -> None:
        own, ghosts, done, broken = jax.device_get(
            (after.world.physics.qpos, self._ghosts(after.world), after.done, after.broken)
        )
        for world in np.flatnonzero(numbers >= 0):
            self._rows[numbers[world]].append(np.stack([own[world], ghosts[world]]))
            if done[world]:
                rows = np.array(self._rows.pop(numbers[world]))
                if not broken[world]:
                    self._errors[numbers[world]] = self._measure(rows)

    def _measure(self, rows: Float[np.ndarray, "frames 2 nq"]) -> float:
        windows = np.array_split(rows, 1 + (len(rows) - 1) // _WINDOW)
        poses = ([self._skeleton.pose(qpos).from_root for qpos in window.swapaxes(0, 1)] for window in windows)
        return float(np.mean([warped_distance(*pair) for pair in poses]))
