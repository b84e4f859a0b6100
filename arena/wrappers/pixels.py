"""A wrapper that adds camera pictures to the observation."""

import threading
from collections.abc import Mapping, Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from arena.camera import Camera
from arena.engines import Physics
from arena.mdp.protocol import State, Task, Wrapper
from arena.mdp.world import World
from arena.scene.cues import with_cues
from arena.utils.errors import DohyoError

SIZE = (80, 48)


class PixelObservations(Wrapper[Task]):
    """Adds `obs["rgb"]`, which holds for each player a picture in bytes, taken from just behind and above its head.

    The camera turns with the player's heading, and neither pitches nor rolls. Close the wrapper, or use it in a `with`
    statement.
    """

    def __init__(self, task: Task, size: tuple[int, int] = SIZE, cues: Sequence[str] = ()) -> None:
        if not task.has_scene:
            raise DohyoError(f"The task {task.settings.name!r} has no scene, so there is nothing to see.")
        if task.resets_itself:
            raise DohyoError("Wrap PixelObservations in AutoReset, and not the reverse, or final_obs has no picture.")
        super().__init__(task)
        self._camera = Camera(with_cues(task.scene, cues), *size, follows=False)
        self._shape = (size[1], size[0], 3)
        self._lock = threading.Lock()  # Several devices may call back at the same time.

    def reset(self, key: Array) -> State:
        return self._seeing(self.task.reset(key))

    def restart(self, key: Array, ended: State) -> State:
        return self._seeing(self.task.restart(key, ended))

    def step(self, state: State, action: Array) -> State:
        blind = {name: values for name, values in state.obs.items() if name != "rgb"}
        return self._seeing(self.task.step(state.replace(obs=blind), action))

    def set_physics(self, state: State, physics: Physics) -> State:
        return self._seeing(self.task.set_physics(state, physics))

    def look(self, qpos: np.ndarray, marks: Mapping[str, np.ndarray], player: int = 0) -> np.ndarray:
        """Returns one player's picture for each row of `qpos`, without using JAX."""
        with self._lock:
            return self._camera.look(qpos, marks, player)

    def close(self) -> None:
        self._camera.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _seeing(self, state: State) -> State:
        world: World = state.world
        result = jax.ShapeDtypeStruct((self.num_players, *self._shape), jnp.uint8)
        inputs = (world.physics.qpos, self.task.marks(world))
        rgb = jax.pure_callback(self._look_all, result, *inputs, vmap_method="broadcast_all")
        return state.replace(obs=state.obs | {"rgb": rgb})

    def _look_all(self, qpos: Array, marks: dict[str, Array]) -> np.ndarray:
        poses, discs = jax.tree.map(lambda values: np.asarray(values).reshape(-1, values.shape[-1]), (qpos, marks))
        pictures = np.stack([self.look(poses, discs, player) for player in range(self.num_players)], axis=1)
        return pictures.reshape(*qpos.shape[:-1], *pictures.shape[1:])


Sighted = PixelObservations
"""The earlier name of `PixelObservations`."""
