"""MuJoCo's semi-implicit Euler step."""

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from arena.engines.simd.lanes import components, length, store, take, unit, vector
from arena.engines.simd.tree import Tree


class Integrator:
    def __init__(self, model: mujoco.MjModel, tree: Tree) -> None:
        self._timestep = np.float32(model.opt.timestep)
        self._quaternions = model.jnt_qposadr[tree.free_joints][:, None] + np.arange(3, 7)
        self._spins = model.jnt_dofadr[tree.free_joints][:, None] + np.arange(3, 6)
        self._linear_qpos = np.setdiff1d(np.arange(model.nq), self._quaternions)
        self._linear_dofs = np.setdiff1d(np.arange(model.nv), self._spins)

    def advance(
        self, qpos: Float[Array, "nq worlds"], qvel: Float[Array, "nv worlds"], qacc: Float[Array, "nv worlds"]
    ) -> tuple[Float[Array, "nq worlds"], Float[Array, "nv worlds"]]:
        qvel = store(qvel + self._timestep * qacc)
        moved = store(take(qpos, self._linear_qpos) + self._timestep * take(qvel, self._linear_dofs))
        if len(self._quaternions):
            turned = _turn(store(unit(take(qpos, self._quaternions))), store(self._timestep * take(qvel, self._spins)))
            moved = store(jnp.concatenate([moved, store(turned).reshape(-1, qpos.shape[-1])]))
        return take(moved, np.argsort(np.r_[self._linear_qpos, self._quaternions.ravel()])), qvel


def _turn(quaternion: Array, rotation: Array) -> Array:
    """`rotation` is an axis in the body's own frame times an angle."""
    angle = length(rotation)
    a, b, c, d = components(quaternion)
    w, (x, y, z) = store(jnp.cos(angle / 2)), components(rotation * (jnp.sin(angle / 2) / angle)[:, None])
    return vector(
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )
