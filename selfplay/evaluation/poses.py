"""Measures how far a policy's poses are from its clips, after aligning the two in time."""

import collections
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float, Int

from arena.bodies.body import HumanoidSpec
from arena.bodies.robot_skeleton import AnySkeleton, skeleton_of
from arena.mdp.protocol import State, Task
from arena.motion.clip import Clip
from arena.utils import frames

Poses = Float[np.ndarray, "frames parts 3"]
_WINDOW = 600  # Frames are aligned in windows of this length, which keeps a long episode's cost linear.
_STRETCH = 2.0  # seconds of motion that are matched to the clips at once
_MOST_SEARCHED = 60.0  # seconds of clips, beyond which no style error is measured


def warped_distance(one: Poses, other: Poses) -> float:
    """The mean distance between matching body parts under dynamic time warping.

    A step along both sequences counts twice, so that every alignment has the same total weight.
    """
    costs = frames.length(one[:, None] - other[None]).mean(axis=-1)
    best = np.r_[0.0, np.full(len(other), np.inf)]
    for row in costs:
        entering = np.minimum(best[:-1] + 2 * row, best[1:] + row)
        along = np.cumsum(row)
        best = np.r_[np.inf, along + np.minimum.accumulate(entering - along)]
    return float(best[-1] / (len(one) + len(other)))


def nearest_distance(poses: Poses, clips: Poses, before: Int[np.ndarray, " clip_frames"]) -> float:
    """The least mean distance to any part of `clips`, played at a speed that varies between half and double.

    `before` gives the index of the frame that precedes each frame.
    """
    # `moved` holds the costs of the alignments whose last step advanced in the clips.
    best = moved = np.zeros(len(clips))
    for pose in poses:
        costs = frames.length(clips - pose).mean(axis=-1)
        stayed = moved
        moved = np.minimum(best[before], best[before[before]]) + costs
        best = np.minimum(moved, stayed + costs)
    return float(best.min() / len(poses))


class _Judge:
    """A watcher for `play` that measures the error of each completed episode, in metres."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._rows: dict[int, list[np.ndarray]] = collections.defaultdict(list)
        self._errors: dict[int, float] = {}

    @property
    def errors(self) -> np.ndarray:
        """The error of each episode, in the order of their numbers."""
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
    """The distance from the tracked reference, with positions relative to the root, as in Peng et al. (2021)."""

    def __init__(self, task: Task) -> None:
        super().__init__(_WINDOW)
        self._skeleton = skeleton_of(task.settings.body, task.settings.robot)
        self._ghosts = jax.jit(jax.vmap(task.ghost))

    def _read(self, worlds: State) -> Float[np.ndarray, "worlds 2 nq"]:
        return np.stack([worlds.world.physics.qpos, self._ghosts(worlds.world)], axis=1)

    def _measure(self, rows: Float[np.ndarray, "frames 2 nq"]) -> float:
        skeleton = self._skeleton
        return warped_distance(*(skeleton.pose(skeleton.from_model(qpos)).from_root for qpos in rows.swapaxes(0, 1)))


class StyleError(_Judge):
    """The distance of the first player from the most similar part of any clip, ignoring its heading.

    It is for tasks in which the body follows no reference.
    """

    def __init__(self, task: Task, clips: Sequence[Clip]) -> None:
        super().__init__(max(1, round(_STRETCH / task.dt)))
        self._task = task
        self._skeleton = skeleton_of(task.settings.body, task.settings.robot)
        poses = []
        before: list[int] = []
        whole = skeleton_of(HumanoidSpec(lengths=task.settings.body.lengths), task.settings.robot)
        for clip in clips:
            ticks = np.arange(max(1, round(clip.seconds / task.dt)))
            poses.append(_facing_ahead(whole, clip.qpos[np.round(ticks * task.dt * clip.fps).astype(int)]))
            before += list(len(before) + (np.roll(ticks, 1) if clip.loop else np.maximum(ticks - 1, 0)))
        self._clips = np.concatenate(poses)
        self._before = np.array(before)

    def _read(self, worlds: State) -> Float[np.ndarray, "worlds nq"]:
        return self._skeleton.from_model(np.asarray(worlds.world.physics.qpos))[:, : 7 + self._task.action_size]

    def _measure(self, rows: Float[np.ndarray, "frames nq"]) -> float:
        return nearest_distance(_facing_ahead(self._skeleton, rows), self._clips, self._before)


def judge_for(task: Task) -> PoseError | StyleError | None:
    """The watcher that suits the task. It is None if the task has no clips, or too many to search quickly."""
    if task.imitates == "style" and sum(clip.seconds for clip in task.clips) <= _MOST_SEARCHED:
        return StyleError(task, task.clips)
    return PoseError(task) if task.imitates == "reference" else None


def _facing_ahead(skeleton: AnySkeleton, qpos: Float[np.ndarray, "frames nq"]) -> Poses:
    parts = skeleton.pose(qpos).from_root
    return frames.to_heading(np.repeat(frames.heading(qpos[:, 3:7])[:, None], parts.shape[1], axis=1), parts)
