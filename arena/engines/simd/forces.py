"""The forces that need no solver: gravity, Coriolis and centrifugal forces, springs, damping and actuators."""

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from arena.engines.simd.inertia import Inertias
from arena.engines.simd.lanes import constant, cross, dot, store, sum_rows, take, transform
from arena.engines.simd.tree import Tree

PerDof = Float[Array, "nv worlds"]


class Forces:
    def __init__(self, model: mujoco.MjModel, tree: Tree) -> None:
        self._model, self._tree = model, tree
        # A free joint's translations keep their direction, so their axes have no derivative.
        sliding = (model.jnt_dofadr[tree.free_joints][:, None] + np.arange(3)).ravel()
        chains = [tree.ancestors[dof] for dof in tree.last_dof[tree.masses.link]]
        self._turning_chains = [[dof for dof in chain if dof not in sliding] for chain in chains]
        self._carried = [[mass for mass, chain in enumerate(chains) if dof in chain] for dof in range(model.nv)]

    def bias(self, axes: Float[Array, "nv 6 worlds"], inertias: Inertias, qvel: PerDof) -> PerDof:
        """MuJoCo's `qfrc_bias`, by the recursive Newton-Euler algorithm."""
        tree = self._tree
        motions = store(axes * qvel[:, None])
        velocities = store(sum_rows(motions, [tree.ancestors[dof] for dof in tree.last_dof[:-1]]))
        bias_accelerations = store(_cross_motion(take(velocities, tree.dof_link), motions))
        gravity = constant(np.r_[0, 0, 0, self._model.opt.gravity])
        acceleration = store(sum_rows(bias_accelerations, self._turning_chains) - gravity)
        velocity = store(take(velocities, tree.masses.link))
        momentum = store(transform(inertias, velocity))
        wrenches = store(transform(inertias, acceleration) + store(_cross_force(velocity, momentum)))
        subtrees = sorted({tuple(masses) for masses in self._carried})
        carried = store(sum_rows(wrenches, subtrees))
        return dot(axes, take(carried, [subtrees.index(tuple(masses)) for masses in self._carried]))

    def passive(self, qpos: Float[Array, "nq worlds"], qvel: PerDof) -> PerDof:
        model = self._model
        force = -constant(model.dof_damping) * qvel
        if model.jnt_stiffness.any():
            column = model.jnt_qposadr[model.dof_jntid]
            stretch = take(qpos, column) - constant(model.qpos_spring[column])
            force -= constant(model.jnt_stiffness[model.dof_jntid]) * stretch
        return force

    def actuation(
        self,
        qpos: Float[Array, "nq worlds"],
        qvel: PerDof,
        ctrl: Float[Array, "nu worlds"],
        gain_factors: Float[Array, "trees worlds"] | None = None,
    ) -> PerDof:
        """MuJoCo's `qfrc_actuator`. `gain_factors` scales the gain and the bias of each tree's actuators."""
        model = self._model
        if not model.nu:
            return jnp.zeros_like(qvel)
        joints, gear = model.actuator_trnid[:, 0], constant(model.actuator_gear[:, 0])
        dofs = model.jnt_dofadr[joints]
        is_affine = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
        offset, by_length, by_speed = constant(model.actuator_biasprm[:, :3].T * is_affine)
        force = constant(model.actuator_gainprm[:, 0]) * _clamp(
            ctrl, model.actuator_ctrllimited, model.actuator_ctrlrange
        )
        force += offset + gear * (by_length * take(qpos, model.jnt_qposadr[joints]) + by_speed * take(qvel, dofs))
        if gain_factors is not None:
            force *= take(gain_factors, model.dof_treeid[dofs])
        force = store(gear * _clamp(force, model.actuator_forcelimited, model.actuator_forcerange))
        force = sum_rows(force, [np.flatnonzero(dofs == dof) for dof in range(model.nv)])
        return _clamp(force, model.jnt_actfrclimited[model.dof_jntid], model.jnt_actfrcrange[model.dof_jntid])


def _clamp(values: Array, limited: np.ndarray, ranges: np.ndarray) -> Array:
    if not limited.any():
        return values
    low, high = constant(np.where(limited[:, None], ranges, [-np.inf, np.inf]).T)
    return jnp.clip(values, low, high)


def _cross_motion(velocity: Array, motion: Array) -> Array:
    spin, speed = velocity[:, :3], velocity[:, 3:]
    linear = cross(spin, motion[:, 3:]) + cross(speed, motion[:, :3])
    return jnp.concatenate([cross(spin, motion[:, :3]), linear], axis=1)


def _cross_force(velocity: Array, force: Array) -> Array:
    spin, speed = velocity[:, :3], velocity[:, 3:]
    torque = cross(spin, force[:, :3]) + cross(speed, force[:, 3:])
    return jnp.concatenate([torque, cross(spin, force[:, 3:])], axis=1)
