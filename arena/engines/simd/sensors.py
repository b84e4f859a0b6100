"""Contact sensors, which count the contacts between two parts of a scene or give their net force."""

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from arena.engines.sensors import matching_geoms
from arena.engines.simd import lanes
from arena.engines.simd.candidates import Candidates


class Sensors:
    def __init__(self, model: mujoco.MjModel, candidates: Candidates) -> None:
        first, second = candidates.geoms.T
        self._weights = np.zeros((len(first), model.nsensordata), np.float32)
        """What each candidate's count or force is multiplied by, for each entry of `sensordata`."""
        self._axis = np.full(model.nsensordata, -1)
        """The axis of the force that each entry reads. A count has -1."""
        ones = matching_geoms(model, model.sensor_objtype, model.sensor_objid).T
        others = matching_geoms(model, model.sensor_reftype, model.sensor_refid).T
        for start, size, one, other in zip(model.sensor_adr, model.sensor_dim, ones, others, strict=True):
            forward, backward = one[first] & other[second], one[second] & other[first]
            if size == 1:
                self._weights[:, start] = forward | backward
            else:
                self._weights[:, start : start + size] = np.where(forward, 1.0, -1.0 * backward)[:, None]
                self._axis[start : start + size] = range(size)

    def read(
        self,
        candidates: Int[Array, "slots worlds"],
        touching: Bool[Array, "slots worlds"],
        forces: Float[Array, "slots 3 worlds"],
    ) -> Float[Array, "sensordata worlds"]:
        weights = lanes.read_table(self._weights, candidates, axis=0)
        weights = jnp.where(touching[..., None], weights, 0.0)
        if (self._axis >= 0).any():
            weights *= jnp.where(self._axis >= 0, forces.swapaxes(1, 2)[..., self._axis], 1.0)
        return lanes.total(weights).T
