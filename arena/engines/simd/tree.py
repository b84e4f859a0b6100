"""A model's kinematic trees, as tables that are fixed before compiling.

A link is the frame that one joint moves, with its origin at the joint's anchor. A body with three hinges has three
links, and a body with none is part of its parent's link. The last link is the world.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

_JOINT = mujoco.mjtJoint


def frame(position: np.ndarray, quaternion: np.ndarray | None = None) -> np.ndarray:
    """The 4 × 4 matrix that takes points from a frame into its parent."""
    matrix = np.eye(4)
    matrix[:3, 3] = position
    if quaternion is not None:
        matrix[:3, :3] = Rotation.from_quat(quaternion, scalar_first=True).as_matrix()
    return matrix


class Masses(NamedTuple):
    """The links that have mass, each with all of its bodies together, in its own frame."""

    link: np.ndarray
    tree: np.ndarray
    mass: np.ndarray
    centre: np.ndarray
    inertia: np.ndarray
    """About the centre of mass."""


class Tree:
    def __init__(self, model: mujoco.MjModel) -> None:
        is_free = model.jnt_type == _JOINT.mjJNT_FREE
        self.free_joints = np.flatnonzero(is_free)
        self.scalar_joints = np.flatnonzero(~is_free)
        """The hinges and slides. Their links follow those of the free joints."""
        self.world = model.njnt
        joint_link = np.argsort(np.r_[self.free_joints, self.scalar_joints])

        self.parent = np.full(self.world + 1, self.world)
        self.rest = np.tile(np.eye(4), (self.world + 1, 1, 1))
        """Each link's frame in its parent's, with its joint at `qpos0`."""
        self.body_link = np.full(model.nbody, self.world)
        self.body_frame = np.tile(np.eye(4), (model.nbody, 1, 1))
        """Each body's frame in its link's."""
        for body in range(1, model.nbody):
            self._place(model, body, joint_link)

        self.dof_parent = model.dof_parentid
        self.ancestors: list[list[int]] = []
        """For each degree of freedom, those from the root down to and including itself."""
        for dof, parent in enumerate(self.dof_parent):
            self.ancestors.append([*(self.ancestors[parent] if parent >= 0 else []), dof])
        self.depth = np.array([len(chain) - 1 for chain in self.ancestors])
        self.subtree_size = np.bincount(np.concatenate(self.ancestors))
        """MuJoCo numbers depth first, so a subtree is this many consecutive degrees of freedom."""
        self.dof_link = joint_link[model.dof_jntid]
        self.last_dof = np.full(self.world + 1, -1)
        """For each link, the last degree of freedom that moves it. The world has -1."""
        np.maximum.at(self.last_dof, self.dof_link, np.arange(model.nv))
        self.link_tree = np.r_[model.dof_treeid, -1][self.last_dof]
        self.masses = self._gather_masses(model)

    def _place(self, model: mujoco.MjModel, body: int, joint_link: np.ndarray) -> None:
        parent = model.body_parentid[body]
        link = self.body_link[parent]
        placed = self.body_frame[parent] @ frame(model.body_pos[body], model.body_quat[body])
        for joint in range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body]):
            anchor = model.jnt_pos[joint] * (model.jnt_type[joint] != _JOINT.mjJNT_FREE)
            self.parent[joint_link[joint]] = link
            link = joint_link[joint]
            self.rest[link] = placed @ frame(anchor)
            placed = frame(-anchor)
        self.body_link[body] = link
        self.body_frame[body] = placed

    def _gather_masses(self, model: mujoco.MjModel) -> Masses:
        rows = []
        for link in range(self.world):
            bodies = np.flatnonzero((self.body_link == link) & (model.body_mass > 0))
            if not len(bodies):
                continue
            frames = np.array([self.body_frame[b] @ frame(model.body_ipos[b], model.body_iquat[b]) for b in bodies])
            masses, axes = model.body_mass[bodies], frames[:, :3, :3]
            centre = np.average(frames[:, :3, 3], axis=0, weights=masses)
            offsets = frames[:, :3, 3] - centre
            spread = np.einsum("b,bi,bj->ij", masses, offsets, offsets)
            own = np.einsum("bik,bk,bjk->ij", axes, model.body_inertia[bodies], axes)
            rows.append((link, self.link_tree[link], masses.sum(), centre, own + np.trace(spread) * np.eye(3) - spread))
        return Masses(*map(np.array, zip(*rows, strict=True)))
