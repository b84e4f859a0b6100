"""Contacts as constraints: the slot of a pyramidal or a frictionless contact."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, Int

from arena.engines.simd import lanes
from arena.engines.simd.candidates import Candidates
from arena.engines.simd.collision import Contact
from arena.engines.simd.constraint import UNBOUNDED, Slot
from arena.engines.simd.lanes import Column, constant, cross, dot, store
from arena.engines.simd.pairs import Pairs
from arena.engines.simd.softness import Softness
from arena.engines.simd.tree import Tree


class _Surfaces(NamedTuple):
    softness: Softness
    friction: Column
    has_friction: Column
    pushed_dof: Column
    """The last degree of freedom that moves the geom which is pushed along the normal."""
    other_dof: Column


class ContactConstraints:
    def __init__(self, model: mujoco.MjModel, tree: Tree, pairs: Pairs, candidates: Candidates) -> None:
        own = Pairs(*(column[candidates.pair] for column in pairs))
        bodies = model.geom_bodyid[candidates.geoms]
        softness = Softness.of(own.solref, own.solimp, model.body_invweight0[bodies, 0].sum(axis=1), model.opt.timestep)
        other_dof, pushed_dof = tree.last_dof[tree.body_link[bodies]].T
        self._surfaces = _Surfaces(softness, own.friction, own.condim > 1, pushed_dof, other_dof)
        self._first = np.arange(model.nv, dtype=np.int32)[:, None]
        self._beyond = self._first + tree.subtree_size.astype(np.int32)[:, None]

    def slot(
        self,
        candidate: Int[Array, " worlds"],
        contact: Contact,
        axes: Float[Array, "nv 6 worlds"],
        friction_factor: Float[Array, " worlds"] | float = 1.0,
    ) -> tuple[Slot, Float[Array, "3 3 worlds"]]:
        """With the force in the world's frame that each of its rows stands for. `axes` are about the world's origin."""
        surface = lanes.look_up(self._surfaces, candidate)
        friction = jnp.maximum(surface.friction * friction_factor, mujoco.mjMINMU) * surface.has_friction
        directions = store(contact.frame * jnp.where(constant([1, 0, 0]) > 0, 1.0, friction)[:, None])
        wrenches = store(jnp.concatenate([cross(contact.point, directions), directions], axis=1))
        sign = store(self._moves(surface.pushed_dof) - self._moves(surface.other_dof))
        jacobian = sign[:, None] * dot(axes[:, None], wrenches)
        spring, regulariser = surface.softness.spring_and_regulariser(contact.distance)
        regulariser *= jnp.where(surface.has_friction, 2 * friction**2 * (1 + friction**2), 1.0)
        upper = jnp.where(surface.has_friction, UNBOUNDED, constant([UNBOUNDED, 0, 0, 0]))
        per_edge = jnp.broadcast_arrays(spring, surface.softness.damping, regulariser, 0.0, upper)
        return Slot(jacobian, *per_edge), directions

    def _moves(self, last_dof: Int[Array, " worlds"]) -> Float[Array, "nv worlds"]:
        return ((last_dof >= self._first) & (last_dof < self._beyond)).astype(np.float32)
