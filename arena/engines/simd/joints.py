"""Joint limits and friction loss as constraints, three to a slot."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from arena.engines.simd import lanes
from arena.engines.simd.constraint import ROWS, UNBOUNDED, Slot
from arena.engines.simd.lanes import Column, constant, store, take
from arena.engines.simd.softness import Softness


class _Joints(NamedTuple):
    softness: Softness
    dof: Column
    lower: Column
    upper: Column


class ActiveJoints(NamedTuple):
    rank: Float[Array, "constraints worlds"]
    """Each active constraint's place among the active ones, from 1. The others have 0."""
    state: Float[Array, "constraints 2 worlds"]
    """Each one's distance, and the direction in which it pushes."""


class JointConstraints:
    """Friction loss, which is always active, and then the limits."""

    def __init__(self, model: mujoco.MjModel) -> None:
        with_friction, limited = np.flatnonzero(model.dof_frictionloss), np.flatnonzero(model.jnt_limited)
        self.friction_count, self.limit_count = len(with_friction), len(limited)
        self._qpos = model.jnt_qposadr[limited]
        self._low, self._high = constant((model.jnt_range[limited] + model.jnt_margin[limited, None] * [1, -1]).T)
        self._dofs = np.arange(model.nv, dtype=np.int32)[:, None, None]
        dofs, loss = np.r_[with_friction, model.jnt_dofadr[limited]], model.dof_frictionloss[with_friction]
        solref = np.r_[model.dof_solref[with_friction], model.jnt_solref[limited]]
        solimp = np.r_[model.dof_solimp[with_friction], model.jnt_solimp[limited]]
        softness = Softness.of(solref, solimp, model.dof_invweight0[dofs], model.opt.timestep)
        self._joints = _Joints(
            softness, dofs, np.r_[-loss, np.zeros(len(limited))], np.r_[loss, np.full(len(limited), UNBOUNDED)]
        )

    def count(self, qpos: Float[Array, "nq worlds"]) -> Int[Array, " worlds"]:
        return self._is_active(self._state(qpos)).sum(axis=0, dtype=np.int32)

    def active(self, qpos: Float[Array, "nq worlds"]) -> ActiveJoints:
        state = store(self._state(qpos))
        is_active = self._is_active(state).astype(np.float32)
        return ActiveJoints(store(is_active * (np.tri(len(state), dtype=np.float32) @ is_active)), state)

    def slot(self, active: ActiveJoints, index: Int[Array, " worlds"]) -> Slot:
        """Each world's slot of that number among those of joints."""
        wanted = store((ROWS * index + np.arange(1, ROWS + 1, dtype=np.int32)[:, None]).astype(np.float32))
        numbers = constant(np.arange(1, len(active.rank) + 1))[:, None]
        number = jnp.max(jnp.where(active.rank[:, None] == wanted, numbers, 0.0), axis=0)
        is_used, constraint = number > 0, jnp.maximum(number - 1, 0).astype(np.int32)
        joint = lanes.look_up(self._joints, constraint)
        distance, direction = lanes.components(lanes.pick(active.state, constraint))
        # Edges are sums and differences of rows, so these weights make edge i the Jacobian of constraint i.
        weights = constant([[0.5, 0.5, -0.5], [0.5, -0.5, -0.5], [0, 0, 1]])
        weights = store(weights * (direction * is_used)[:, None])
        jacobian = lanes.total(
            jnp.where(self._dofs == dof, row, 0.0) for dof, row in zip(store(joint.dof), weights, strict=True)
        )
        spring, regulariser = joint.softness.spring_and_regulariser(distance)
        per_constraint = spring, joint.softness.damping, regulariser, joint.lower, joint.upper
        return Slot(jacobian, *(jnp.pad(values * is_used, ((0, 1), (0, 0))) for values in per_constraint))

    def _state(self, qpos: Array) -> Array:
        angle = take(qpos, self._qpos)
        above, below = angle - self._low, self._high - angle
        limits = lanes.vector(jnp.minimum(above, below), jnp.where(above < below, 1.0, -1.0))
        friction = jnp.broadcast_to(constant([0, 1]), (self.friction_count, 2, qpos.shape[-1]))
        return jnp.concatenate([friction, limits])

    def _is_active(self, state: Array) -> Bool[Array, "constraints worlds"]:
        return (state[:, 0] < 0) | (np.arange(len(state)) < self.friction_count)[:, None]
