"""Draws single states of a task, and keeps its last camera open, since starting one takes about a second."""

import threading
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from arena.camera import Camera
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError

if TYPE_CHECKING:
    from arena.mdp.protocol import Task


class _Open(NamedTuple):
    settings: tuple[str, tuple[int, ...]]
    camera: Camera
    close: weakref.finalize


_cameras: weakref.WeakKeyDictionary[Scene, _Open] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def draw(task: "Task", world: Any, camera: str, size: tuple[int, int]) -> np.ndarray:
    qpos = world.physics.qpos
    if isinstance(qpos, jax.core.Tracer):
        raise DohyoError("render draws on the host, so call it outside jit, vmap and scan, or use PixelObservations.")
    if qpos.ndim != 1:
        raise DohyoError("render draws one world. Pick it from a batch with jax.tree.map(lambda x: x[0], state).")
    qpos, marks, ghost = jax.device_get((qpos, task.marks(world), task.ghost(world)))
    with _lock:
        return _camera(task.scene, camera, size).draw(qpos, marks, cut=True, ghost=ghost)


def _camera(scene: Scene, view: str, size: tuple[int, int]) -> Camera:
    settings = (view, tuple(size))
    if scene in _cameras and _cameras[scene].settings != settings:
        _cameras.pop(scene).close()
    if scene not in _cameras:
        camera = Camera(scene.spec.to_xml(), *size, view=view)
        _cameras[scene] = _Open(settings, camera, weakref.finalize(scene, camera.close))
    return _cameras[scene].camera
