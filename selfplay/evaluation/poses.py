"""How far a performance is from its reference, once the two are lined up in time."""

import collections
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float, Int

from arena.bodies.body import HumanoidSpec
from arena.bodies.kinematics import Skeleton
from arena.mdp.protocol import State, Task
from arena.motion.clip import Clip
from arena.utils import frames

Poses = Float[np.ndarray, "frames parts 3"]
_WINDOW = 600  # frames that are warped at once, which keeps a long episode's cost linear
_STRETCH, _MOST_SEARCHED = 2.0, 60.0  # seconds


def warped_distance(one: Poses, other: Poses) -> float:
    """The least mean distance between matched parts, over all ways to pair the frames in order.

    A step along both counts twice, so every way has the same weight.
    """
    costs = frames.length(one[:, None] - other[None]).mean(axis=-1)
    best = np.r_[0.0, np.full(len(other), np.inf)]
    for row in costs:
        entering = np.minimum(best[:-1] + 2 * row, best[1:] + row)
        along = np.cumsum(row)
        best = np.r_[np.inf, along + np.minimum.accumulate(entering - along)]
    return float(best[-1] / (len(one) + len(other)))


def nearest_distance(poses: Poses, clips: Poses, before: Int[np.ndarray, " clip_frames"]) -> float:
    """The least mean distance from any stretch of `clips`, played at any varying pace from half to double.

    `before` says which frame each one follows.
    """
    best = moved = np.zeros(len(clips))  # the second is of the ways whose last step left its frame
    for pose in poses:
        costs = frames.length(clips - pose).mean(axis=-1)
        stayed = moved
        moved = np.minimum(best[before], best[before[before]]) + costs
        best = np.minimum(moved, stayed + costs)
    return float(best.min() / len(poses))


class _Judge:
    """A watcher for `play`, which measures each sound episode, in metres."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._rows: dict[int, list[np.ndarray]] = collections.defaultdict(list)
        self._errors: dict[int, float] = {}

    @property
    def errors(self) -> np.ndarray:
        """In the order of the episodes."""
        return np.array([self._errors[number] for number in sorted(self._errors)])

    def __call__(self, numbers: np.ndarray, before: State, after: State) -> None:
        seen, done, broken = jax.device_get((self._read(after), after.done, after.broken))
        for world in np.flatnonzero(numbers >= 0):
            self._rows[numbers[world]].append(seen[world])
            if done[world]:
                rows = np.array(self._rows.pop(numbers[world]))
                if not broken[world]:
                    windows = np.array_split(rows, 1 + (len(rows) - 1) // self._window)
                    self._errors[numbers[world]] = float(np.mean([self._measure(window) for window in windows]))

    def _read(self, worlds: State) -> np.ndarray:
        raise NotImplementedError

    def _measure(self, rows: np.ndarray) -> float:
        raise NotImplementedError


class PoseError(_Judge):
    """The distance from the reference that is being tracked, as Peng et al. (2021) measure it: from the root."""

    def __init__(self, task: Task) -> None:
        super().__init__(_WINDOW)
        self._skeleton = Skeleton(task.settings.body)
        self._ghosts = jax.jit(jax.vmap(task.ghost))

    def _read(self, worlds: State) -> Float[np.ndarray, "worlds 2 nq"]:
        return np.stack([worlds.world.physics.qpos, self._ghosts(worlds.world)], axis=1)

    def _measure(self, rows: Float[np.ndarray, "frames 2 nq"]) -> float:
        return warped_distance(*(self._skeleton.pose(qpos).from_root for qpos in rows.swapaxes(0, 1)))


class StyleError(_Judge):
    """For a body that follows no reference: its distance from the most alike stretch of any clip, facing its way.

    It judges the scene's first player.
    """

    def __init__(self, task: Task, clips: Sequence[Clip]) -> None:
        super().__init__(max(1, round(_STRETCH / task.dt)))
        self._task = task
        self._skeleton = Skeleton(task.settings.body)
        poses = []
        before: list[int] = []
        whole = Skeleton(HumanoidSpec(lengths=task.settings.body.lengths))
        for clip in clips:
            ticks = np.arange(max(1, round(clip.seconds / task.dt)))
            poses.append(_facing_ahead(whole, clip.qpos[np.round(ticks * task.dt * clip.fps).astype(int)]))
            before += list(len(before) + (np.roll(ticks, 1) if clip.loop else np.maximum(ticks - 1, 0)))
        self._clips = np.concatenate(poses)
        self._before = np.array(before)

    def _read(self, worlds: State) -> Float[np.ndarray, "worlds nq"]:
        return np.asarray(worlds.world.physics.qpos)[:, : 7 + self._task.action_size]

    def _measure(self, rows: Float[np.ndarray, "frames nq"]) -> float:
        return nearest_distance(_facing_ahead(self._skeleton, rows), self._clips, self._before)


def judge_for(task: Task) -> PoseError | StyleError | None:
    """If the task has clips, and not so many that searching them would take minutes."""
    if task.imitates == "style" and sum(clip.seconds for clip in task.clips) <= _MOST_SEARCHED:
        return StyleError(task, task.clips)
    return PoseError(task) if task.imitates == "reference" else None


def _facing_ahead(skeleton: Skeleton, qpos: Float[np.ndarray, "frames nq"]) -> Poses:
    parts = skeleton.pose(qpos).from_root
    return frames.to_heading(np.repeat(frames.heading(qpos[:, 3:7])[:, None], parts.shape[1], axis=1), parts)
