"""MuJoCo's C engine on a thread pool, called once for all worlds in each control step."""

import copy
import functools
import threading

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float
from mujoco.batch import Batch, SimulationError

from arena.engines.base import Physics, diverged
from arena.engines.dynamics import Dynamics, Scaling
from arena.scene.scene import Scene

_WARNING = mujoco.mjtWarning
_OVERFLOWS = [_WARNING.mjWARN_CONTACTFULL.value, _WARNING.mjWARN_CNSTRFULL.value]


class NativeEngine:
    def __init__(self, scene: Scene, max_worlds: int) -> None:
        self.model = copy.copy(scene.model)
        self._substeps = scene.physics.substeps
        self._batch = functools.lru_cache(maxsize=4)(self._new_batch)
        self._scaling = Scaling(scene)
        # Several devices may call back at the same time, and a Batch serves only one caller.
        self._lock = threading.Lock()
        # Failures are counted as broken worlds, so MuJoCo needn't leave MUJOCO_LOG.TXT behind.
        log = mujoco.MjLogConfig.get()
        log.logto_file = False
        log.set()

    def step(self, physics: Physics, ctrl: Float[Array, " nu"], dynamics: Dynamics | None = None) -> Physics:
        inputs = (physics.qpos, physics.qvel, ctrl, *(dynamics or ()))
        # Every array that the callback passes costs time, so inputs and outputs are each joined into one.
        sizes = np.cumsum([self.model.nq, self.model.nv, self.model.nsensordata])
        result = jax.ShapeDtypeStruct((sizes[-1] + 2,), jnp.float32)
        row = jax.pure_callback(self._step_all, result, jnp.concatenate(inputs), vmap_method="broadcast_all")
        qpos, qvel, contacts, (overflow, failed) = jnp.split(row, sizes)
        return Physics(qpos, qvel, contacts, overflow > 0, (failed > 0) | diverged(qpos, qvel, ctrl))

    def _new_batch(self, worlds: int, factors: int) -> tuple[Batch, np.ndarray]:
        """Returns a new batch, and the factors that are currently applied to each world's model."""
        return Batch(self.model, worlds), np.ones((worlds, factors), np.float32)

    def _step_all(self, inputs: Array) -> np.ndarray:
        rows = np.asarray(inputs).reshape(-1, inputs.shape[-1])
        *columns, factors = np.split(rows, np.cumsum([self.model.nq, self.model.nv, self.model.nu]), axis=1)
        with self._lock:
            batch, applied = self._batch(*factors.shape)
            if (stale := (factors != applied).any(axis=1)).any():
                applied[stale] = factors[stale]
                for name, values in self._scaling.fields(factors[stale].astype(float)).items():
                    batch.expand(name)[stale] = values
            # No state may survive from the last call, or the function would not be pure.
            batch.time = 0.0
            batch.warning[:] = 0
            batch.qpos, batch.qvel, batch.ctrl = columns
            sensors = np.zeros((len(rows), self._substeps, self.model.nsensordata))
            raised = np.zeros(len(rows), bool)
            try:
                batch.rollout(self._substeps, record=["sensordata"], out={"sensordata": sensors})
            except SimulationError as error:
                raised[error.ids] = True
            # Given a NaN, MuJoCo silently resets the world. Only its warning counters show that this happened.
            warned = batch.warning[:, :, 1] > 0
            flags = np.stack([warned[:, _OVERFLOWS].any(axis=1), raised | warned.any(axis=1)], axis=1)
            outputs = [batch.qpos, batch.qvel, np.einsum("wsn->wn", sensors), flags]
            return np.concatenate(outputs, axis=1, dtype=np.float32).reshape(*inputs.shape[:-1], -1)
