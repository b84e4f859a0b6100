"""Places a scene's players on its floor, in their stances."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from arena.bodies.robot_model import RobotModel
from arena.engines import Physics
from arena.scene.scene import Scene
from arena.utils import frames

_POSES = 512
_CLEARANCE = 0.001  # metres. Exactly on the floor, rounding would decide whether there is contact.


class Stances:
    """Poses whose joints are up to `noise` radians from the stance.

    They are drawn in advance, so that a reset needs no kinematics.
    """

    def __init__(self, scene: Scene, noise: float) -> None:
        self._scene = scene
        self._joint_layout = scene.joint_layout
        self._poses = {own: _draw(own, noise) for own in set(scene.joint_layout.robot_models)}

    def at(self, key: Array, xy: Float[Array, "players 2"], yaw: Float[Array, " players"]) -> Physics:
        rows = jax.random.randint(key, (len(xy),), 0, _POSES)
        parts = []
        model = self._scene.model
        places = self._apart(xy)
        turns = frames.from_yaw(yaw)
        for place, turn, row, own in zip(places, turns, rows, self._joint_layout.robot_models, strict=True):
            pose = jnp.asarray(self._poses[own])[row]
            parts += [place, pose[:1], turn, pose[1:]]
        qpos = jnp.concatenate([*parts, model.qpos0[sum(map(len, parts)) :].astype(np.float32)])
        return Physics.at(self._scene, qpos, jnp.zeros(model.nv, jnp.float32))

    def _apart(self, xy: Float[Array, "players 2"]) -> Float[Array, "players 2"]:
        """Spreads the places out from their mean if a robot needs more room than the built-in humanoid."""
        if not self._joint_layout.is_robot.any() or len(xy) == 1:
            return xy
        reach = np.array([own.reach for own in self._joint_layout.robot_models], np.float32)
        middle = xy.mean(0, keepdims=True)
        one, other = np.triu_indices(len(xy), 1)
        crowding = (reach[one] + reach[other]) / frames.length(xy[one] - xy[other])
        return middle + (xy - middle) * crowding.max(initial=1.0)


def _draw(robot_model: RobotModel, noise: float) -> np.ndarray:
    """Draws poses. Each row holds the root's height, followed by the entries of `qpos` that come after the root's."""
    low, stance, high = np.transpose([(joint.low, joint.stance, joint.high) for joint in robot_model.joints])
    offsets = np.random.default_rng(0).uniform(-noise, noise, (_POSES, len(stance)))
    poses = np.tile(robot_model.rest, (_POSES, 1))
    poses[:, robot_model.angle_columns - 7] = np.clip(stance + offsets, low, high)
    return np.column_stack([robot_model.resting_heights(poses) + _CLEARANCE, poses]).astype(np.float32)
