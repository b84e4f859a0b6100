"""A buffer of states from saved replays, which episodes can start from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array

from arena.engines import Physics
from arena.scene.scene import Scene
from arena.utils import archives
from arena.utils.errors import DohyoError

MAX_STATES = 20_000
"""The limit exists because the states are constants of a compiled program. A larger set is subsampled evenly."""
_SHAPE = ("jnt_type", "jnt_axis", "body_parentid", "body_pos", "body_mass", "geom_size", "geom_pos")
_BOUNDS = ("ring_radius", "line")  # These settings appear in a model only as paint, so they are compared directly.


class StartStateBuffer(NamedTuple):
    scene: Scene
    states: np.ndarray
    """One row for each state, which holds `qpos` and then `qvel`."""

    @classmethod
    def load(cls, names: Sequence[str], task: dict[str, Any], scene: Scene) -> "StartStateBuffer":
        states = np.concatenate([_read(Path(name).expanduser(), task, scene.model) for name in names])
        return cls(scene, _thin(states))

    def draw(self, key: Array) -> Physics:
        row = jnp.asarray(self.states)[jax.random.randint(key, (), 0, len(self.states))]
        return Physics.at(self.scene, *jnp.split(row, [self.scene.model.nq]))


def _read(path: Path, task: dict[str, Any], model: mujoco.MjModel) -> np.ndarray:
    with archives.explaining_damage(path, "replay"):
        header, arrays = archives.read(path, "replay", archives.REPLAY_FORMAT, archives.REPLAY_BYTES)
        if (other := header["task"]["name"]) != task["name"]:
            raise DohyoError(f"{path} is a replay of {other}, so it can't be in the bank of {task['name']}.")
        recorded = mujoco.MjModel.from_xml_string(str(arrays["mjcf"]))
        has_moved = any(header["task"].get(name) != task.get(name) for name in _BOUNDS)
        if has_moved or not all(_agree(getattr(model, name), getattr(recorded, name)) for name in _SHAPE):
            raise DohyoError(
                f"{path} can't be in task.bank: its scene has another number of players, body, ball, ring or pitch."
                " Record one with this task's settings."
            )
        # Each episode's last frame is left out, since an episode that started from it would end at once.
        states = np.hstack([arrays["qpos"], arrays["qvel"]])[:-1][np.diff(arrays["episode"]) == 0].astype(np.float32)
        if not len(states) or states.shape[1] != model.nq + model.nv or not np.isfinite(states).all():
            raise ValueError("its frames are too few, aren't finite or don't fit its scene")
    return _thin(states)


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=1e-4)  # MJCF keeps six digits.


def _thin(states: np.ndarray) -> np.ndarray:
    return states[np.linspace(0, len(states) - 1, min(len(states), MAX_STATES)).astype(int)]
