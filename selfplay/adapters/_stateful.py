"""What the Gymnasium and PettingZoo adapters share."""

from typing import Any

import jax
import numpy as np

from arena.camera import Camera
from arena.mdp.protocol import State, Task
from arena.utils.errors import DohyoError, needing_extra

with needing_extra("gym"):
    from gymnasium import spaces

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}


def observation_space(task: Task) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (len(task.spaces.features),), np.float32)


def action_space(task: Task) -> spaces.Space:
    return spaces.Discrete(task.action_size) if task.discrete else spaces.Box(-1, 1, (task.action_size,), np.float32)


def as_action(task: Task, action: Any, *batch: int) -> np.ndarray:
    shape = batch if task.discrete else (*batch, task.action_size)
    if np.shape(action) != shape:
        raise DohyoError(f"The action must have shape {shape}, not {np.shape(action)}.")
    return np.asarray(action, np.int32 if task.discrete else np.float32)


def draw_keys(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.integers(2**32, size=(*shape, 2), dtype=np.uint32)


def fetch(state: State) -> Any:
    """The state without its world, as NumPy copies that the caller may keep and change."""
    return jax.tree.map(np.array, state.replace(world=None))


def info(state: State, player: int) -> dict[str, Any]:
    """The `info` dict for one world or a batch. The task's summary is complete on an episode's last step."""
    terms = {f"reward/{name}": term[..., player] for name, term in state.reward_terms.items()}
    figures = {"outcome": state.outcome[..., player], "broken": state.broken, **terms, **state.summary_of(..., player)}
    return {name: value if value.ndim else value.item() for name, value in figures.items()}


class Screen:
    """Draws a task's worlds, with a camera that starts when it is first needed."""

    def __init__(self, task: Task, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise DohyoError(
                f"The render_mode must be None or 'rgb_array', not {render_mode!r}. `dohyo watch` shows a live page."
            )
        if render_mode and not task.has_scene:
            raise DohyoError(f"The task {task.settings.name!r} has no scene to render.")
        self._task = task if render_mode else None
        self._camera: Camera | None = None
        self.metadata = METADATA | ({"render_fps": round(1 / task.dt)} if task.has_scene else {})

    def draw(self, world: Any, cut: bool = False) -> np.ndarray | None:
        if self._task is None:
            return None
        self._camera = self._camera or Camera(self._task.scene.spec.to_xml())
        qpos, marks = jax.device_get((world.physics.qpos, self._task.marks(world)))
        return self._camera.draw(qpos, marks, cut=cut or bool(world.steps == 0))

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()
        self._camera = None
