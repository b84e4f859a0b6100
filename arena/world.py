"""What rules, rewards and observations read: the world, player by player."""

from typing import Any

import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from arena import frames
from arena.body import FEET
from arena.engines import Physics
from arena.scene import Scene


class Players(struct.PyTreeNode):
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
    def read(cls, scene: Scene, physics: Physics) -> "Players":
        count, joints = scene.num_players, len(scene.stance)
        qpos = physics.qpos[: count * (7 + joints)].reshape(count, -1)
        qvel = physics.qvel[: count * (6 + joints)].reshape(count, -1)

        def contacts(names: list[list[str]]) -> Array:
            return physics.contacts[np.array([[scene.sensor(name) for name in row] for row in names], int)]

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


class World(struct.PyTreeNode):
    physics: Physics
    steps: Int[Array, "*worlds"]
    """Control steps since the episode began."""
    action: Float[Array, "*worlds players joints"]
    """The action that led here."""
    memory: Any
    """What one task keeps for itself, such as a target."""
    key: Array


class Moment(struct.PyTreeNode):
    """A world, with its players already read."""

    world: World
    players: Players


class Step(struct.PyTreeNode):
    """One control step, as a reward term sees it."""

    before: Moment
    after: Moment
    outcome: Float[Array, " players"]
    terminated: Bool[Array, ""]
