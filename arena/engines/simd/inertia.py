"""The links' spatial inertias, and a square root of the inverse mass matrix: M⁻¹ = TᵀT.

T comes from the articulated-body recursion, so M itself is never formed. Entry (i, j) of T is zero unless degree of
freedom j is in the subtree of i.
"""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from arena.engines.simd import lanes
from arena.engines.simd.kinematics import Poses
from arena.engines.simd.lanes import components, constant, dot, store, sum_rows, take, total, transform, vector
from arena.engines.simd.tree import Tree

Inertias = Float[Array, "masses 6 6 worlds"]


class Factor(NamedTuple):
    """The entries of T that can be other than zero, arranged for products with T and with its transpose."""

    columns: Float[Array, "nv depths worlds"]
    """For each degree of freedom, the entry at each of its ancestors."""
    rows: tuple[Float[Array, "subtree dofs worlds"], ...]
    """For each band of `Inertia`, the entries along each subtree."""


class Inertia:
    def __init__(self, model: mujoco.MjModel, tree: Tree) -> None:
        self._tree, self._armature = tree, model.dof_armature
        self._levels = [np.flatnonzero(tree.depth == depth) for depth in range(tree.depth.max() + 1)]
        # Rows of T with subtrees of like size are multiplied together, so that little of the work is padding.
        band = np.floor(np.log(tree.subtree_size) / np.log(4))
        self._bands = [np.flatnonzero(band == each) for each in np.unique(band)]
        self._subtrees = [
            lanes.padded([range(dof, dof + tree.subtree_size[dof]) for dof in dofs]) for dofs in self._bands
        ]

    def spatial(self, poses: Poses, mass_factors: Float[Array, "trees worlds"] | None = None) -> Inertias:
        """About each tree's origin. `mass_factors` scales the mass and the inertia of each tree."""
        masses = self._tree.masses
        frames = store(take(poses.frames, masses.link))
        rotation = frames[:, :, :3]
        centre = store(frames[:, :, 3] + transform(rotation, constant(masses.centre)))
        half_turned = store(dot(rotation[:, :, None], constant(masses.inertia)[:, None]))
        mass, identity = constant(masses.mass)[:, None, None], constant(np.eye(3))
        shift = identity * dot(centre, centre)[:, None, None] - centre[:, :, None] * centre[:, None]
        angular = store(dot(half_turned[:, :, None], rotation[:, None]) + mass * shift)
        x, y, z = components(centre)
        moment = store(mass * jnp.stack([vector(0.0, -z, y), vector(z, 0.0, -x), vector(-y, x, 0.0)], axis=1))
        linear = jnp.broadcast_to(mass * identity, moment.shape)
        halves = jnp.concatenate([angular, moment], axis=2), jnp.concatenate([-moment, linear], axis=2)
        inertias = jnp.concatenate(halves, axis=1)
        if mass_factors is not None:
            inertias *= take(mass_factors, masses.tree)[:, None, None]
        return store(inertias)

    def factor(self, inertias: Inertias, axes: Float[Array, "nv 6 worlds"]) -> Factor:
        columns = self._descend(axes, *self._ascend(inertias, axes))
        entries, depths = columns.reshape(-1, columns.shape[-1]), len(self._levels)
        rows = [
            store(take(entries, subtree * depths + self._tree.depth[dofs]) * constant(real))
            for dofs, (subtree, real) in zip(self._bands, self._subtrees, strict=True)
        ]
        return Factor(columns, tuple(rows))

    def whiten(self, factor: Factor, forces: Float[Array, "nv rows worlds"]) -> Float[Array, "nv rows worlds"]:
        """T times generalised forces, which takes them to coordinates in which the mass matrix is the identity.

        The result is in the order of the bands, as `accelerate` expects it.
        """
        bands = [
            store(total(entry[:, None] * take(forces, dofs) for entry, dofs in zip(entries, subtree, strict=True)))
            for entries, (subtree, _) in zip(factor.rows, self._subtrees, strict=True)
        ]
        return store(jnp.concatenate(bands))

    def accelerate(self, factor: Factor, whitened: Float[Array, "nv worlds"]) -> Float[Array, "nv worlds"]:
        """Tᵀ times what `whiten` gave, which is the acceleration that the forces cause."""
        place = np.argsort(np.concatenate(self._bands))
        ancestors = place[lanes.padded(self._tree.ancestors)[0]]
        return total(
            entry * take(whitened, dofs) for entry, dofs in zip(components(factor.columns), ancestors, strict=True)
        )

    def _ascend(self, inertias: Inertias, all_axes: Array) -> tuple[list[Array], list[Array]]:
        """From the leaves up, each degree of freedom's articulated inertia times its axis, and its inverse pivot."""
        tree = self._tree
        carrier = tree.last_dof[tree.masses.link]
        momenta: list[Array] = []
        inverse_pivots: list[Array] = []
        below: tuple[Array, np.ndarray] | None = None
        for dofs in self._levels[::-1]:
            axes, parts = take(all_axes, dofs), []
            if np.isin(dofs, carrier).any():
                parts.append(sum_rows(inertias, [np.flatnonzero(carrier == dof) for dof in dofs]))
            if below is not None:
                passed_up, parents = below
                parts.append(sum_rows(passed_up, [np.flatnonzero(parents == dof) for dof in dofs]))
            articulated = store(total(parts))
            momentum = store(transform(articulated, axes))
            inverse_pivot = 1 / (dot(momentum, axes) + constant(self._armature[dofs]))
            passed_up = articulated - momentum[:, :, None] * momentum[:, None] * inverse_pivot[:, None, None]
            below = passed_up, tree.dof_parent[dofs]
            momenta.insert(0, momentum)
            inverse_pivots.insert(0, inverse_pivot)
        return momenta, inverse_pivots

    def _descend(self, axes: Array, momenta: list[Array], inverse_pivots: list[Array]) -> Array:
        """From the roots down, the columns of T = D^-½ L⁻ᵀ, where M = LᵀDL."""
        ancestors = lanes.padded(self._tree.ancestors)[0].T
        columns: list[Array] = []
        for depth, dofs in enumerate(self._levels):
            inverse_pivot = inverse_pivots[depth][:, None]
            column = jnp.sqrt(inverse_pivot) * constant(np.arange(len(self._levels)) == depth)
            if depth:
                above = ancestors[dofs, :depth]
                projections = (take(axes[:, k], above) * momenta[depth][:, k, None] for k in range(6))
                lower = store(total(projections) * inverse_pivot)
                places = [np.searchsorted(level, rows) for level, rows in zip(self._levels, above.T, strict=False)]
                column -= total(lower[:, k, None] * take(columns[k], places[k]) for k in range(depth))
            columns.append(store(column))
        return store(take(store(jnp.concatenate(columns)), np.argsort(np.concatenate(self._levels))))
