"""How soft a constraint is: MuJoCo's reference acceleration and regulariser, from `solref` and `solimp`."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array

from arena.engines.simd.lanes import Column


class Softness(NamedTuple):
    """Columns of a table, or one row of it in each world."""

    stiffness: Column
    damping: Column
    inverse_mass: Column
    """MuJoCo's estimate of it, in the model's reference pose."""
    dmin: Column
    """The rest is `solimp`, which shapes the impedance."""
    dmax: Column
    width: Column
    midpoint: Column
    power: Column

    @classmethod
    def of(cls, solref: np.ndarray, solimp: np.ndarray, inverse_mass: np.ndarray, timestep: float) -> "Softness":
        dmin, dmax, _, midpoint, _ = np.clip(solimp, mujoco.mjMINIMP, mujoco.mjMAXIMP).T
        is_standard = solref[:, 0] > 0
        time, ratio = np.maximum(solref[:, 0], 2 * timestep), np.where(is_standard, solref[:, 1], 1)
        stiffness = np.where(is_standard, 1 / (time * ratio) ** 2, -solref[:, 0]) / dmax**2
        damping = np.where(is_standard, 2 / time, -solref[:, 1]) / dmax
        width, power = np.maximum(solimp[:, 2], mujoco.mjMINVAL), np.maximum(solimp[:, 4], 1)
        return cls(stiffness, damping, inverse_mass, dmin, dmax, width, midpoint, power)

    def impedance(self, distance: Array) -> Array:
        x = jnp.minimum(jnp.abs(distance) / self.width, 1.0)
        rising = self.midpoint * (x / self.midpoint) ** self.power
        levelling = 1 - (1 - self.midpoint) * ((1 - x) / (1 - self.midpoint)) ** self.power
        return self.dmin + (self.dmax - self.dmin) * jnp.where(x < self.midpoint, rising, levelling)

    def spring_and_regulariser(self, distance: Array) -> tuple[Array, Array]:
        """The reference acceleration of a constraint at rest, and its entry of MuJoCo's diagonal matrix R."""
        impedance = self.impedance(distance)
        return -self.stiffness * impedance * distance, (1 - impedance) / impedance * self.inverse_mass
