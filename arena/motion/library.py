"""A library of clips on the device, which can be sampled and played inside `jit`."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from arena.bodies.kinematics import Pose
from arena.bodies.robot_skeleton import AnySkeleton
from arena.motion.clip import Clip
from arena.utils import frames
from arena.utils.errors import DohyoError

MAX_FRAMES = 250_000
"""The limit exists because the frames are constants of a compiled program."""
_LEAST_LEFT = 1.0  # seconds that must be left after a start, in a clip that doesn't loop
_TOUCHING = 0.02  # metres above the floor, below which a part touches it
_NEARLY = 0.15  # metres above the floor, below which a part nearly touches it
_CLEARANCE = 0.001  # metres between a starting pose and the floor


class ClipTime(struct.PyTreeNode):
    """The index of a clip, and a time in it."""

    clip: Int[Array, "*worlds"]
    seconds: Float[Array, "*worlds"]


class Frames(NamedTuple):
    qpos: Float[Array, "rows nq"]
    qvel: Float[Array, "rows nv"]
    from_root: Float[Array, "rows parts 3"]
    """The position of each part relative to the root, in the world's axes."""
    lift: Float[Array, " rows"]
    """The distance in metres by which the pose must be raised to be clear of the floor."""


class Library:
    """The frames of some clips in one table. The joints that `skeleton` has locked are left out."""

    def __init__(self, clips: Sequence[Clip], skeleton: AnySkeleton) -> None:
        counts = np.array([len(clip.qpos) for clip in clips])
        weights = np.array([clip.weight for clip in clips])
        if counts.sum() > MAX_FRAMES:
            raise DohyoError(f"A task's motion may have up to {MAX_FRAMES:,} frames, not {counts.sum():,}. Trim it.")
        if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise DohyoError("A task's motion needs a clip with a weight above 0, and none below.")
        tables, touching = zip(*(_tabulate(clip, skeleton) for clip in clips), strict=True)
        self._table = np.concatenate(tables, dtype=np.float32)
        self._touching = np.array(touching)
        self._firsts = (np.cumsum(counts) - counts).astype(np.int32)
        self._intervals = (counts - 1).astype(np.int32)
        self._shares = (weights / weights.sum()).astype(np.float32)
        self._nq = 7 + len(skeleton.joints)
        self._seconds = np.array([clip.seconds for clip in clips], np.float32)
        self._loops = np.array([clip.loop for clip in clips])
        self._strides = np.array([clip.qpos[-1, :2] - clip.qpos[0, :2] for clip in clips], np.float32)

    def draw(self, key: Array, to_the_end: bool = False) -> ClipTime:
        """Draws a clip by its weight, and a time in it.

        Unless `to_the_end` is set, some of the clip is left to play.
        """
        lot, share = jax.random.uniform(key, (2,))
        clip = jnp.sum(lot >= np.cumsum(self._shares)[:-1], dtype=jnp.int32)
        spans = np.where(self._loops | to_the_end, self._seconds, np.maximum(self._seconds - _LEAST_LEFT, 0))
        return ClipTime(clip, share * jnp.asarray(spans)[clip])

    @property
    def qpos(self) -> Float[np.ndarray, "frames nq"]:
        """The frames of all the clips, one clip after another."""
        return self._table[:, : self._nq]

    def at(self, clip: Int[Array, ""], seconds: Float[Array, " rows"]) -> Frames:
        """Interpolates a clip at those times.

        A loop continues across the floor, and any other clip holds its last frame.
        """
        frame, share, shift = self._locate(clip, seconds)
        table = jnp.asarray(self._table)
        before, after = table[frame], table[frame + 1]
        xy, z, turn, angles, qvel, from_root = jnp.split(
            (before + share[:, None] * (after - before))[:, :-1], [2, 3, 7, self._nq, 2 * self._nq - 1], axis=1
        )
        qpos = jnp.concatenate([xy + shift, z, frames.direction(turn), angles], axis=1)
        return Frames(qpos, qvel, from_root.reshape(len(seconds), -1, 3), before[:, -1])

    def pose_at(self, poses: Pose, clip: Int[Array, ""], seconds: Float[Array, " rows"]) -> Pose:
        """Like `at`, for `poses` that have a row for each row of `qpos`. It costs less than forward kinematics."""
        frame, share, shift = self._locate(clip, seconds)
        positions, orientations = (
            table[frame] + share[:, None, None] * (table[frame + 1] - table[frame]) for table in map(jnp.asarray, poses)
        )
        return Pose(positions + jnp.pad(shift, ((0, 0), (0, 1)))[:, None], frames.direction(orientations))

    def is_over(self, cue: ClipTime) -> Bool[Array, ""]:
        return cue.seconds >= jnp.asarray(np.where(self._loops, np.inf, self._seconds - 1e-4))[cue.clip]

    def may_touch(self, clip: Int[Array, "*clips"]) -> Bool[Array, "*clips parts"]:
        """Returns which parts may touch the floor.

        The feet always may. If the clip has any other part on the floor, so may every part that comes near the floor.
        """
        return jnp.asarray(self._touching)[clip]

    def _locate(self, clip: Int[Array, ""], seconds: Float[Array, " rows"]) -> tuple[Array, Array, Array]:
        """Returns the frame before each time, the share of the way to the next, and how far earlier loops have gone."""
        first, intervals, length, loops, stride = (
            jnp.asarray(each)[clip]
            for each in (self._firsts, self._intervals, self._seconds, self._loops, self._strides)
        )
        cycles = jnp.where(loops, jnp.floor(seconds / length), 0.0)
        place = jnp.clip(seconds / length - cycles, 0.0, 1.0) * intervals.astype(jnp.float32)
        frame = jnp.minimum(place.astype(jnp.int32), intervals - 1)
        return first + frame, place - frame.astype(jnp.float32), cycles[:, None] * stride[None]


def _tabulate(clip: Clip, skeleton: AnySkeleton) -> tuple[np.ndarray, np.ndarray]:
    """Returns a row of `Frames` for each frame, and which parts may touch the floor."""
    qpos = clip.qpos[:, clip.columns([joint.name for joint in skeleton.joints])]
    moves = np.diff(qpos, axis=0)
    rates = clip.fps * np.hstack([moves[:, :3], frames.turn_between(qpos[:-1, 3:7], qpos[1:, 3:7]), moves[:, 7:]])
    rates = np.pad(rates, ((1, 1), (0, 0)), "wrap" if clip.loop else "edge")
    # A pose between two frames can penetrate the floor even if neither frame does.
    blends = (qpos[:-1] + share * moves for share in np.linspace(0, 1, 5))
    poses = (skeleton.pose(np.hstack([q[:, :3], frames.direction(q[:, 3:7]), q[:, 7:]])) for q in blends)
    clearance = np.min([skeleton.clearance(pose) for pose in poses], axis=0)
    lift = np.r_[np.maximum(_CLEARANCE - clearance.min(axis=1), 0), 0]
    from_root = skeleton.pose(qpos).from_root.reshape(len(qpos), -1)
    lowest = clearance.min(axis=0)
    is_foot = np.isin(skeleton.names, skeleton.feet)
    touching = is_foot | ((lowest < _NEARLY) & (lowest[~is_foot].min() < _TOUCHING))
    return np.column_stack([qpos, (rates[:-1] + rates[1:]) / 2, from_root, lift]), touching
