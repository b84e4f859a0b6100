"""Replays: NumPy archives that plain MuJoCo can play back."""

import io
import json

import jax
import numpy as np

from arena.errors import DohyoError
from arena.protocol import State, Task
from arena.tasks.humanoid import HumanoidTask
from selfplay.files import PathLike, absolute, write_whole

FORMAT = 1
MAX_FRAMES = 2_000_000


class Recorder:
    """A watcher for `play`. It keeps each episode's first frame, and the frame after every sound step."""

    def __init__(self, task: Task, episodes: int) -> None:
        if not isinstance(task, HumanoidTask):
            raise DohyoError(f"The task {task.settings.name!r} has no scene, so it has no replay.")
        if episodes * task.max_steps > MAX_FRAMES:
            raise DohyoError(
                f"A replay holds up to {MAX_FRAMES:,} frames: that is {MAX_FRAMES // task.max_steps:,} episodes."
            )
        self._task = task
        self._chunks: list[tuple[np.ndarray, ...]] = []

    def __call__(self, numbers: np.ndarray, before: State, after: State) -> None:
        first, then, broken = jax.device_get((before.world, after.world, after.broken))
        for world, wanted in ((first, first.steps == 0), (then, ~broken)):
            rows = wanted & (numbers >= 0)
            self._chunks.append((numbers[rows], world.physics.qpos[rows], world.physics.qvel[rows]))

    def frames(self) -> dict[str, np.ndarray]:
        """`episode`, `qpos` and `qvel`, in order of episode and then of time."""
        episode, qpos, qvel = (np.concatenate(column) for column in zip(*self._chunks, strict=True))
        order = np.argsort(episode, kind="stable")
        return {"episode": episode[order], "qpos": qpos[order], "qvel": qvel[order]}

    def save(self, path: PathLike) -> None:
        header = {"kind": "replay", "format": FORMAT, "task": self._task.settings.to_dict()}
        arrays = {"header": json.dumps(header), "mjcf": self._task.scene.spec.to_xml(), "dt": self._task.dt}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays, **self.frames())
        write_whole(absolute(path), buffer.getvalue())
