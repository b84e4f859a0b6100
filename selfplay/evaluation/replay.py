"""Replays: NumPy archives that plain MuJoCo can play back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import mujoco
import numpy as np

from arena.bodies.body import HumanoidSpec
from arena.bodies.joint_layout import JointLayout
from arena.bodies.robots import RobotSettings
from arena.mdp.protocol import State, Task
from arena.motion.clip import Clip
from arena.scene.scene import PhysicsSettings, Scene
from arena.utils import archives, trees
from arena.utils.errors import DohyoError
from selfplay.utils.files import PathLike, absolute, reaching, write_whole

MAX_FRAMES = 2_000_000
_MARK = "marks/"


class Frames(NamedTuple):
    """One row for each episode's start, and one after each step."""

    episode: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    outcome: np.ndarray
    marks: dict[str, np.ndarray]
    ghost: np.ndarray | None = None
    score: np.ndarray | None = None


class Replay(NamedTuple):
    mjcf: str
    dt: float
    task: dict[str, Any]
    players: list[str]
    """The players' names. The first is on team 0 in even episodes, and in all episodes if `swapped` is false."""
    frames: Frames
    swapped: bool = True

    def save(self, path: PathLike) -> None:
        header = {"kind": "replay", "format": archives.REPLAY_FORMAT, "task": self.task, "players": self.players}
        header["swapped"] = self.swapped
        arrays: dict[str, Any] = {name: rows for name, rows in self.frames._asdict().items() if rows is not None}
        arrays |= {_MARK + name: rows for name, rows in arrays.pop("marks").items()}
        write_whole(
            absolute(path), archives.encode(header, {"mjcf": self.mjcf, "dt": self.dt} | arrays, compressed=True)
        )

    @classmethod
    def load(cls, name: PathLike) -> "Replay":
        path = absolute(name)
        with archives.explaining_damage(path, "replay"):
            with reaching(path):
                path.exists()
            header, arrays = archives.read(path, "replay", archives.REPLAY_FORMAT, archives.REPLAY_BYTES)
            episode = arrays["episode"]
            marks = {k.removeprefix(_MARK): v for k, v in arrays.items() if _MARK in k}
            outcome = arrays.get("outcome", np.zeros((len(episode), 1)))
            extras = marks, arrays.get("ghost"), arrays.get("score")
            frames = Frames(episode, arrays["qpos"], arrays["qvel"], outcome, *extras)
            names = [str(name) for name in header.get("players", ())]
            replay = cls(
                str(arrays["mjcf"]), float(arrays["dt"]), header["task"], names, frames, header.get("swapped", True)
            )
            replay._check()
        return replay

    @classmethod
    def of_clips(cls, clips: Sequence[Clip]) -> "Replay":
        """A replay with one episode for each clip, at the default control rate."""
        first = clips[0]
        layout = JointLayout((0,), HumanoidSpec(lengths=first.lengths), first.robot or RobotSettings())
        scene = Scene(layout, PhysicsSettings())
        dt = 1 / scene.physics.control_rate
        shots = [clip.qpos[np.arange(0, len(clip.qpos) - 0.5, clip.fps * dt).round().astype(int)] for clip in clips]
        episode = np.repeat(np.arange(len(shots)), [len(shot) for shot in shots])
        rows = np.concatenate(shots)
        qpos, qvel = first.skeleton.to_model(rows, np.zeros_like(rows[:, 1:]))
        frames = Frames(episode, qpos, qvel, np.zeros((len(episode), 1)), {})
        return cls(scene.spec.to_xml(), dt, {"name": "view_motion"}, [], frames)

    def _check(self) -> None:
        model = mujoco.MjModel.from_xml_string(self.mjcf)
        frames = self.frames
        if not 1e-3 <= self.dt <= 10:
            raise ValueError(f"its dt is {self.dt}")
        if not all(
            len(rows) == len(frames.episode) > 0 and np.isfinite(rows).all() for rows in jax.tree.leaves(frames)
        ):
            raise ValueError("its arrays are empty, differ in length or aren't finite")
        widths = [frames.episode.shape[1:], frames.qpos.shape[1:], frames.outcome.ndim]
        if widths != [(), (model.nq,), 2] or any(rows.shape[1:] != (3,) for rows in frames.marks.values()):
            raise ValueError("its frames don't fit its scene")
        if frames.ghost is not None and frames.ghost.shape != frames.qpos.shape:
            raise ValueError("its ghost doesn't fit its scene")
        if frames.score is not None and frames.score.shape[1:] != (2,):
            raise ValueError("its score isn't one number for each of two teams")
        for name in frames.marks:
            model.site(name)


class Recorder:
    """A watcher for `play` that records each episode's first frame, and the frame after each valid step."""

    def __init__(self, task: Task, episodes: int) -> None:
        if not task.has_scene:
            raise DohyoError(f"The task {task.settings.name!r} has no scene, so it has no replay.")
        if episodes * task.max_steps > MAX_FRAMES:
            raise DohyoError(
                f"A replay holds up to {MAX_FRAMES:,} frames: that is {MAX_FRAMES // task.max_steps:,} episodes."
            )
        self._task = task
        self._extras = jax.jit(jax.vmap(lambda world: (task.marks(world), task.ghost(world), task.scoreboard(world))))
        self._chunks: list[Frames] = []

    def __call__(self, numbers: np.ndarray, before: State, after: State) -> None:
        for state, wanted in ((before, np.asarray(before.world.steps) == 0), (after, ~np.asarray(after.broken))):
            if (rows := wanted & (numbers >= 0)).any():
                physics, outcome, extras = jax.device_get(
                    (state.world.physics, state.outcome, self._extras(state.world))
                )
                self._chunks.append(trees.take(Frames(numbers, physics.qpos, physics.qvel, outcome, *extras), rows))

    def replay(self, players: Sequence[str] = ()) -> Replay:
        """The replay so far, with its frames sorted by episode and then by time."""
        task = self._task
        frames = jax.tree.map(lambda *chunks: np.concatenate(chunks), *self._chunks)
        frames = trees.take(frames, np.argsort(frames.episode, kind="stable"))
        return Replay(task.scene.spec.to_xml(), task.dt, task.settings.to_dict(), list(players), frames)
