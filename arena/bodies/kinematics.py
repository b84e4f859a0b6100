"""Forward kinematics of the built-in humanoid. It works on NumPy's arrays and on JAX's."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from arena.bodies import robot_model
from arena.bodies.body import FEET, SIDES, HumanoidSpec
from arena.utils import frames
from arena.utils.arrays import Array, library

HINGES = "yxz"
"""The order in which a joint's hinges are applied, from the parent to the child."""


class Pose(NamedTuple):
    """The position and orientation of every part of the body, in the world frame."""

    positions: Float[Array, "rows parts 3"]
    orientations: Float[Array, "rows parts 4"]

    @property
    def from_root(self) -> Float[Array, "rows parts 3"]:
        return self.positions - self.positions[:, :1]


class Capsules(NamedTuple):
    """Capsules, each given by the two ends of its axis and its radius. A sphere is a capsule whose ends coincide."""

    start: Float[Array, "*shapes 3"]
    end: Float[Array, "*shapes 3"]
    radius: Float[Array, "*shapes"]


class Skeleton:
    KEY_PARTS = ("head", *(f"{side}_hand" for side in SIDES), *FEET)
    feet: tuple[str, ...] = FEET

    def __init__(self, body: HumanoidSpec) -> None:
        self.body = body
        parts = body.parts
        self.names = [part.name for part in parts]
        self.parents = [self.names.index(part.parent) if part.parent else -1 for part in parts]
        self._offsets = np.array([part.offset for part in parts], np.float32)
        # For each part and hinge, these give the column of its angle and its sign. The sign of a missing hinge is 0.
        self.columns = np.zeros((len(parts), 3), int)
        self.signs = np.zeros((len(parts), 3), np.float32)
        for column, axis in enumerate(body.axes):
            letter = "xyz"[np.flatnonzero(axis.direction)[0]]
            place = [part.joint for part in parts].index(axis.joint), HINGES.index(letter)
            self.columns[place] = column
            self.signs[place] = sum(axis.direction)
        # A part's lowest point lies on a sphere at the end of one of its shapes. Repeats pad every part to 4 spheres.
        spheres = [[(*end, shape["size"][0]) for shape in part.shapes for end in _ends(shape)] for part in parts]
        self._spheres = np.array([np.resize(own, (4, 4)) for own in spheres], np.float32)

    @property
    def joints(self) -> tuple[robot_model.Joint, ...]:
        return robot_model.of_humanoid(self.body).joints

    def pose(self, qpos: Float[Array, "rows nq"]) -> Pose:
        xp = library(qpos)
        halves = qpos[:, 7:][:, self.columns] * (self.signs[None] / 2)
        cy, cx, cz = xp.unstack(xp.cos(halves), axis=-1)
        sy, sx, sz = xp.unstack(xp.sin(halves), axis=-1)
        w = cy * cx * cz + sy * sx * sz
        x = cy * sx * cz + sy * cx * sz
        local = xp.stack([w, x, sy * cx * cz - cy * sx * sz, cy * cx * sz - sy * sx * cz], axis=-1)
        positions = [qpos[:, :3]]
        orientations = [qpos[:, 3:7]]
        for part, parent in enumerate(self.parents[1:], start=1):
            offset = xp.broadcast_to(self._offsets[part], positions[0].shape)
            positions.append(positions[parent] + frames.rotate(orientations[parent], offset))
            orientations.append(frames.compose(orientations[parent], local[:, part]))
        return Pose(xp.stack(positions, axis=1), xp.stack(orientations, axis=1))

    def at_key_parts(self, values: Float[Array, "rows parts 3"]) -> Float[Array, "rows keys 3"]:
        return values[:, np.array([self.names.index(part) for part in self.KEY_PARTS])]

    def capsules(self, pose: Pose) -> Capsules:
        """Returns all of the body's collision shapes, for each row of the pose."""
        xp = library(pose.positions)
        parts = self.body.parts
        owners = np.array([index for index, part in enumerate(parts) for _ in part.shapes])
        shapes = [shape for part in parts for shape in part.shapes]
        ends = np.array([_ends(shape)[[0, -1]] for shape in shapes], np.float32).swapaxes(0, 1)
        places = pose.positions[:, owners]
        turns = pose.orientations[:, owners]
        start, end = (places + frames.rotate(turns, xp.broadcast_to(each, places.shape)) for each in ends)
        radii = np.array([shape["size"][0] for shape in shapes], np.float32)
        return Capsules(start, end, xp.broadcast_to(radii, places.shape[:2]))

    def clearance(self, pose: Pose) -> Float[Array, "rows parts"]:
        """Returns the height of each part's lowest point, in metres."""
        up = frames.up_in_body(pose.orientations)[:, :, None]
        spheres = self._spheres[None]
        return pose.positions[..., 2] + ((up * spheres[..., :3]).sum(axis=-1) - spheres[..., 3]).min(axis=-1)

    def to_model(self, qpos: Float[Array, "rows nq"], qvel: Float[Array, "rows nv"]) -> tuple[Array, Array]:
        """Converts rows to MuJoCo's `qpos` and `qvel`. For this body they are the same."""
        return qpos, qvel

    def from_model(self, qpos: Float[Array, "rows nq"]) -> Float[Array, "rows nq"]:
        return qpos


def _ends(shape: dict[str, Array]) -> np.ndarray:
    return np.reshape(shape["fromto"] if "fromto" in shape else shape["pos"], (-1, 3))
