"""The skills that clips hold, each as a table of one cycle that is retimed to a period of the beat."""

import collections
import dataclasses
import itertools
import logging
import math
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from arena.bodies.robot_skeleton import AnySkeleton
from arena.mdp.commands import MIRRORED
from arena.motion import edits, formats
from arena.motion.clip import Clip
from arena.motion.curves import PREFIX
from arena.motion.library import Library
from arena.observations import beat
from arena.utils import frames
from arena.utils.errors import DohyoError

MAX_SKILLS = 64
LONGEST = 3.0
"""A clip of more seconds than this is cut into equal parts, and each part is a skill."""
_FRAMES = 72  # in each cycle
_LYING = 0.4  # A clip that begins with the root below this share of the clips' greatest height is a get-up.
_KICK = 0.7  # A skill is a kick if a foot rises to this share of the root's usual height.
_ON_THE_FLOOR = 0.12  # A head or a hand is on the floor below this share of the root's usual height.

_log = logging.getLogger("dohyo")


class Motion(NamedTuple):
    """A body's pose and velocity in its heading frame. Each field has a last axis of entries."""

    angles: Array
    key_points: Array
    velocity: Array
    root: Array
    """The root's height, and the world's up in the root's frame."""
    turn: Array
    """The rate of turning to the left, in rad/s."""

    @classmethod
    def of(cls, skeleton: AnySkeleton, qpos: Float[Array, "rows nq"], qvel: Float[Array, "rows nv"]) -> "Motion":
        heading = frames.heading(qpos[:, 3:7])
        up = frames.up_in_body(qpos[:, 3:7])
        points = skeleton.at_key_parts(skeleton.pose(qpos).from_root)
        headings = jnp.repeat(heading[:, None], points.shape[1], axis=1)
        return cls(
            angles=qpos[:, 7:],
            key_points=frames.to_heading(headings, points).reshape(len(qpos), -1),
            velocity=frames.to_heading(heading, qvel[:, :3]),
            root=jnp.hstack([qpos[:, 2:3], up]),
            turn=jnp.sum(up * qvel[:, 3:6], axis=1, keepdims=True),
        )


class Repertoire:
    """Each skill has two rows in the tables: row 2k is skill k, and row 2k + 1 is its mirror image."""

    def __init__(self, clips: Sequence[Clip], skeleton: AnySkeleton) -> None:
        clips = [clip for clip in clips if clip.weight]
        lying = _LYING * max(clip.qpos[:, 2].max() for clip in clips)
        self.get_ups = [clip for clip in clips if clip.qpos[0, 2] < lying]
        skills = [part for clip in clips if clip.qpos[0, 2] >= lying for part in _parts(clip)]
        if not 1 <= len(skills) <= MAX_SKILLS:
            raise DohyoError(
                f"A skill prior has 1 to {MAX_SKILLS} skills, and these clips make {len(skills)}. Each {LONGEST:g} s"
                " of a clip is a skill, unless the clip begins on the floor. Choose parts with `start` and `end`."
            )
        self.names = _names(skills)
        self.weights = np.array([skill.weight for skill in skills])
        self.height = float(np.median([skill.qpos[:, 2].mean() for skill in skills]))
        """The root's usual height, in metres."""
        self.is_foot = ~np.isin(skeleton.KEY_PARTS, ["head", "left_hand", "right_hand"])
        """Which of the skeleton's key parts are feet."""
        self.periods = [min(beat.PERIODS, key=lambda each: abs(math.log(each / skill.seconds))) for skill in skills]
        """Each skill's period, in seconds."""
        retimed = [_lasting(skill, period) for skill, period in zip(skills, self.periods, strict=True)]
        library = Library([each for skill in retimed for each in (skill, edits.mirror(skill))], skeleton)
        self._seconds = np.repeat(self.periods, 2).astype(np.float32)

        def tabulate() -> tuple[Array, Array, Motion]:
            seconds = np.outer(self._seconds, np.arange(_FRAMES, dtype=np.float32) / _FRAMES)
            qpos, qvel, _, lift = jax.vmap(library.at)(jnp.arange(len(seconds)), jnp.asarray(seconds))
            motions = jax.vmap(lambda *rows: Motion.of(skeleton, *rows))(qpos, qvel)
            return qpos.at[..., :2].set(0.0).at[..., 2].add(lift), qvel, motions

        self._qpos, self._qvel, self._motions = jax.device_get(jax.jit(tabulate)())
        self.is_kick = self._heights()[..., self.is_foot].max(axis=(1, 2)) > _KICK * self.height
        """Which skills are kicks, because they raise a foot far above a running stride."""
        if low := self._on_the_floor():
            _log.warning(
                "A prior counts it as a fall if any part but a foot touches the floor, so it won't learn all of: %s."
                " Leave those parts out with `start` and `end`.",
                ", ".join(low),
            )

    def motion(self, row: Int[Array, ""], seconds: Float[Array, ""]) -> Motion:
        """Returns the skill's motion at that time on the beat."""
        frame = self._frame(row, seconds)
        return jax.tree.map(lambda table: jnp.asarray(table)[row, frame], self._motions)

    def state(self, row: Int[Array, ""], seconds: Float[Array, ""]) -> tuple[Float[Array, " nq"], Float[Array, " nv"]]:
        """Returns the skill's pose, at the origin and clear of the floor, and its velocity."""
        frame = self._frame(row, seconds)
        return jnp.asarray(self._qpos)[row, frame], jnp.asarray(self._qvel)[row, frame]

    def _heights(self) -> Float[np.ndarray, "skills frames key_parts"]:
        return self._motions.root[::2, :, :1] + self._motions.key_points[::2, :, 2::3]

    def _on_the_floor(self) -> list[str]:
        """The skills in which the head or a hand comes down to the floor, or the root is as low as a lying body's."""
        touches = (self._heights() < _ON_THE_FLOOR * self.height) & ~self.is_foot
        lies = self._motions.root[::2, :, :1] < _LYING * self.height
        return list(itertools.compress(self.names, (touches | lies).any(axis=(1, 2))))

    def _frame(self, row: Int[Array, ""], seconds: Float[Array, ""]) -> Int[Array, ""]:
        return jnp.round(seconds / jnp.asarray(self._seconds)[row] * _FRAMES).astype(jnp.int32) % _FRAMES


def _lasting(clip: Clip, seconds: float) -> Clip:
    return dataclasses.replace(clip, fps=clip.fps * clip.seconds / seconds)


def _parts(clip: Clip) -> list[Clip]:
    if (count := math.ceil(clip.seconds / LONGEST)) == 1:
        return [clip]
    edges = np.linspace(0, len(clip.qpos) - 1, count + 1).round().astype(int)
    pieces = (clip.qpos[start : end + 1] for start, end in itertools.pairwise(edges))
    return [dataclasses.replace(clip, qpos=qpos, loop=False, weight=clip.weight / count) for qpos in pieces]


def _names(skills: Sequence[Clip]) -> tuple[str, ...]:
    stems = [_stem(skill.name) for skill in skills]
    totals = collections.Counter(stems)
    return tuple(
        f"{stem}#{stems[: index + 1].count(stem)}" if totals[stem] > 1 else stem for index, stem in enumerate(stems)
    )


def _stem(name: str) -> str:
    """It has hyphens, since a feature whose name holds `left_` is taken for the mirror image of another."""
    is_file = PurePath(name).suffix.lower() in formats.READERS
    stem = re.sub(r"[\W_]+", "-", PurePath(name).stem if is_file else name.removeprefix(PREFIX)).strip("-")
    if not stem or stem.startswith(MIRRORED):
        raise DohyoError(
            f"{name!r} can't name a skill. A name needs a letter or a digit, and {MIRRORED!r} at its start is kept for"
            " mirror images. Give the clip another `name` in a data set."
        )
    return stem
