"""Each player's part of a scene's state, from NumPy's arrays or JAX's."""

from typing import NamedTuple

import mujoco
import numpy as np
from jaxtyping import Bool, Float

from arena import frames
from arena.arrays import Array
from arena.body import FEET


class Players(NamedTuple):
    """Each player's root and joints, in the world's frame unless it says otherwise."""

    position: Float[Array, "*players 3"]
    orientation: Float[Array, "*players 4"]
    joint_angles: Float[Array, "*players joints"]
    velocity: Float[Array, "*players 3"]
    spin: Float[Array, "*players 3"]
    """Angular velocity, in the root's frame."""
    joint_speeds: Float[Array, "*players joints"]
    feet_down: Bool[Array, "*players 2"]
    """Whether the right and the left foot touched the floor during the last step."""
    fallen: Bool[Array, "*players"]
    """Whether any other part did."""
    touching: Bool[Array, "*players"]
    """Whether the player touched another."""

    @classmethod
    def read(cls, model: mujoco.MjModel, count: int, qpos: Array, qvel: Array, sensors: Array) -> "Players":
        """`sensors` is the model's `sensordata`, summed over the last control step's substeps."""
        joints = model.nu // count
        qpos, qvel = qpos[: count * (7 + joints)].reshape(count, -1), qvel[: count * (6 + joints)].reshape(count, -1)

        def contacts(names: list[list[str]]) -> Array:
            return sensors[np.array([[model.sensor(name).adr[0] for name in row] for row in names], int)]

        players = range(count)
        feet = contacts([[f"{p}/{foot}" for foot in FEET] for p in players])
        floor = contacts([[f"{p}/floor"] for p in players])
        others = contacts([[f"{min(p, q)}/{max(p, q)}" for q in players if q != p] for p in players])
        return cls(
            position=qpos[:, :3],
            orientation=qpos[:, 3:7],
            joint_angles=qpos[:, 7:],
            velocity=qvel[:, :3],
            spin=qvel[:, 3:6],
            joint_speeds=qvel[:, 6:],
            feet_down=feet > 0,
            fallen=floor.sum(axis=1) > feet.sum(axis=1),
            touching=others.sum(axis=1) > 0,
        )

    @property
    def xy(self) -> Float[Array, "*players 2"]:
        return self.position[..., :2]

    @property
    def heading(self) -> Float[Array, "*players 2"]:
        return frames.heading(self.orientation)

    @property
    def uprightness(self) -> Float[Array, "*players"]:
        """The cosine of the root's tilt."""
        return frames.up_in_body(self.orientation)[..., 2]
