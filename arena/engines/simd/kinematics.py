"""Where each link is, and how each degree of freedom moves it.

Axes are the world's. Positions are measured from the origin of their own tree, which is at its root, so
that float32 is as precise far from the world's origin as near it. A spatial vector has its angular part first.
"""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from arena.engines.simd.lanes import components, constant, cross, sine_and_cosine, store, take, total, unit, vector
from arena.engines.simd.tree import Tree


class Poses(NamedTuple):
    frames: Float[Array, "links 3 4 worlds"]
    """Each link's rotation matrix, with its position as a fourth column."""
    origins: Float[Array, "origins 3 worlds"]
    """The position of each free joint, then the first anchor of each other tree, and last a zero for the world."""

    def position(self, links: np.ndarray) -> Float[Array, "links 3 worlds"]:
        return take(self.frames[:, :, 3], links)

    def rotate(self, links: np.ndarray, vectors: np.ndarray) -> Float[Array, "links 3 worlds"]:
        """Constant vectors, each from its link's axes to the world's."""
        return total(take(self.frames[:, :, k], links) * constant(vectors[:, k, None]) for k in range(3))


class Kinematics:
    def __init__(self, model: mujoco.MjModel, tree: Tree) -> None:
        self._tree = tree
        free, scalar = tree.free_joints, tree.scalar_joints
        self._free_qpos = model.jnt_qposadr[free][:, None] + np.arange(7)
        roots = np.flatnonzero(tree.parent == tree.world)  # Those of the free trees are first, and the world is last.
        self.link_origin = np.array([tree.link_tree[roots].tolist().index(each) for each in tree.link_tree])
        """For each link, its row of `Poses.origins`."""
        rest = tree.rest.copy()
        self._fixed_origins = constant(tree.rest[roots[len(free) :], :3, 3])
        rest[roots, :3, 3] = 0

        # The world is treated as one more joint, which has no axis.
        self._scalar_qpos = np.r_[model.jnt_qposadr[scalar], 0]
        self._reference = constant(model.qpos0[self._scalar_qpos])
        is_hinge = (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)[:, None]
        turning, sliding = model.jnt_axis * is_hinge, model.jnt_axis * ~is_hinge
        # By Rodrigues' formula, a link's frame in its parent's is linear in 1, sin q, 1 - cos q and q.
        terms = np.zeros((4, len(scalar) + 1, 4, 4))
        terms[0] = np.eye(4)
        terms[1, :-1, :3, :3] = np.cross(np.eye(3), turning[scalar, None])
        terms[2] = terms[1] @ terms[1]
        terms[3, :-1, :3, 3] = sliding[scalar]
        self._terms = constant((rest[len(free) :] @ terms)[:, :, :3])

        # A free joint slides along the world's axes, and then turns about its own.
        self._turning, self._sliding = turning[model.dof_jntid], sliding[model.dof_jntid]
        self._axis_link = tree.dof_link.copy()
        for first in model.jnt_dofadr[free]:
            self._turning[first : first + 6] = np.eye(6, 3, -3)
            self._sliding[first : first + 6] = np.eye(6, 3)
            self._axis_link[first : first + 3] = tree.world

    def poses(self, qpos: Float[Array, "nq worlds"]) -> Poses:
        moved = store(take(qpos, self._scalar_qpos) - self._reference)
        half_sine, half_cosine = sine_and_cosine(moved / 2 - np.pi * jnp.round(moved / (2 * np.pi)))
        sine, versine = store(2 * half_sine * half_cosine), store(2 * half_sine**2)
        fixed, by_sine, by_versine, by_distance = self._terms
        frames = fixed + by_sine * sine[:, None, None] + by_versine * versine[:, None, None]
        if by_distance.any():
            frames += by_distance * moved[:, None, None]
        origins = jnp.broadcast_to(self._fixed_origins, (len(self._fixed_origins), 3, qpos.shape[-1]))
        if len(self._free_qpos):
            roots = _rotation_frames(store(unit(take(qpos, self._free_qpos[:, 3:]))))
            frames = jnp.concatenate([store(roots), store(frames)])
            origins = jnp.concatenate([take(qpos, self._free_qpos[:, :3]), origins])
        # Pointer jumping: each round doubles the number of links that a frame spans.
        frames, base = store(frames), self._tree.parent
        while (base != self._tree.world).any():
            frames = store(_compose(frames, base))
            base = base[base]
        return Poses(frames, store(origins))

    def motion_axes(self, poses: Poses) -> Float[Array, "nv 6 worlds"]:
        """The spatial velocity that each degree of freedom gives at unit speed."""
        angular = store(poses.rotate(self._axis_link, self._turning))
        linear = cross(store(poses.position(self._axis_link)), angular) + poses.rotate(self._axis_link, self._sliding)
        return store(jnp.concatenate([angular, linear], axis=1))

    def about_world_origin(self, poses: Poses, axes: Float[Array, "nv 6 worlds"]) -> Float[Array, "nv 6 worlds"]:
        """Motion axes in one frame for all trees, as contacts between trees need them."""
        origin = take(poses.origins, self.link_origin[self._tree.dof_link])
        return store(jnp.concatenate([axes[:, :3], axes[:, 3:] + cross(origin, axes[:, :3])], axis=1))


def _compose(frames: Array, base: np.ndarray) -> Array:
    """Each frame, taken through the frame `base` that it is given in."""
    *axes, position = (take(jnp.broadcast_to(frames[:, :, k, None], frames.shape), base) for k in range(4))
    return total(axis * frames[:, k, None] for k, axis in enumerate(axes)) + position * constant([0, 0, 0, 1])


def _rotation_frames(quaternion: Float[Array, "links 4 worlds"]) -> Float[Array, "links 3 4 worlds"]:
    w, x, y, z = components(quaternion)
    rows = [
        vector(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y), 0.0),
        vector(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x), 0.0),
        vector(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y), 0.0),
    ]
    return jnp.stack(rows, axis=1)
