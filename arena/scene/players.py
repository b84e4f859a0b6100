"""Reads each player's part of a scene's state, from NumPy's arrays or JAX's."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from jaxtyping import Bool, Float

from arena.bodies.joint_layout import JointLayout
from arena.utils import frames
from arena.utils.arrays import Array


class Players(NamedTuple):
    """The state of each player's root and joints. Vectors are in the world frame unless a field says otherwise."""

    position: Float[Array, "*players 3"]
    orientation: Float[Array, "*players 4"]
    joint_angles: Float[Array, "*players joints"]
    velocity: Float[Array, "*players 3"]
    spin: Float[Array, "*players 3"]
    """The root's angular velocity, in rad/s, in the root's frame."""
    joint_speeds: Float[Array, "*players joints"]
    feet_down: Bool[Array, "*players feet"]
    """Whether each foot touched the floor during the last step."""
    fallen: Bool[Array, "*players"]
    """Whether any part other than a foot touched the floor during the last step."""
    touching: Bool[Array, "*players"]
    """Whether the player touched another player during the last step."""

    @classmethod
    def read(
        cls, model: mujoco.MjModel, joint_layout: JointLayout, qpos: Array, qvel: Array, sensors: Array
    ) -> "Players":
        """`sensors` is the model's `sensordata`, summed over the last control step's substeps."""

        def contacts(names: list[list[Any]]) -> Array:
            """Reads the named sensors. None stands for a foot that this player lacks, and reads zero."""
            ids = np.array([[model.sensor(name).id if name else -1 for name in row] for row in names], int)
            return sensors[model.sensor_adr[ids]] * (ids >= 0).astype(np.float32)

        players = range(len(joint_layout.teams))
        own = [{foot.name: f"{p}/{foot.sensor}" for foot in joint_layout.robot_models[p].feet} for p in players]
        feet = contacts([[own[p].get(foot.name) for foot in joint_layout.feet] for p in players])
        floor = contacts([[f"{p}/floor"] for p in players])
        others = contacts([[f"{min(p, q)}/{max(p, q)}" for q in players if q != p] for p in players])
        root = qpos[np.add.outer(joint_layout.qpos_roots, range(7))]
        motion = qvel[np.add.outer(joint_layout.qvel_roots, range(6))]
        return cls(
            position=root[:, :3],
            orientation=root[:, 3:],
            joint_angles=qpos[joint_layout.angle_columns] * joint_layout.present,
            velocity=motion[:, :3],
            spin=motion[:, 3:],
            joint_speeds=qvel[joint_layout.speed_columns] * joint_layout.present,
            feet_down=feet > 0,
            fallen=floor.sum(axis=1) > feet.sum(axis=1),
            touching=others.sum(axis=1) > 0,
        )

    @property
    def xy(self) -> Float[Array, "*players 2"]:
        """The point on the floor below the root."""
        return self.position[..., :2]

    @property
    def heading(self) -> Float[Array, "*players 2"]:
        """The horizontal unit vector along which the player faces."""
        return frames.heading(self.orientation)

    def to_heading(self, vectors: Float[Array, "*players axes"]) -> Float[Array, "*players axes"]:
        """Turns each player's world vector, of 2 or 3 entries, so that +X is ahead of it and +Y is to its left."""
        return frames.to_heading(self.heading, vectors)

    @property
    def uprightness(self) -> Float[Array, "*players"]:
        """The cosine of the root's tilt, which is 1 when it is upright."""
        return frames.up_in_body(self.orientation)[..., 2]
