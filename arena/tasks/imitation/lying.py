"""The poses from which a skill prior practises getting up."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from arena.bodies.robot_skeleton import AnySkeleton
from arena.motion.clip import Clip

_POSES = 1024
_JOINT_NOISE = 0.6  # radians
_CLEARANCE = 0.01  # metres


def lying_poses(skeleton: AnySkeleton, get_ups: Sequence[Clip]) -> Float[np.ndarray, "poses nq"]:
    """Returns poses just above the floor, with a level spine that is rolled by any angle.

    If there are clips of getting up, two thirds of the poses are their frames, so a learner meets every stage of that.
    """
    random = np.random.default_rng(0)
    low, stance, high = np.array([(joint.low, joint.stance, joint.high) for joint in skeleton.joints]).T
    angles = np.clip(stance + random.uniform(-_JOINT_NOISE, _JOINT_NOISE, (_POSES, len(stance))), low, high)
    turns = Rotation.from_euler("zy", np.column_stack([random.uniform(0, 360, _POSES), np.full(_POSES, 90)]), True)
    qpos = np.hstack([np.zeros((_POSES, 3)), np.roll(turns.as_quat(), 1, axis=1), angles])
    if get_ups:
        names = [joint.name for joint in skeleton.joints]
        recorded = np.concatenate([clip.qpos[:, clip.columns(names)] for clip in get_ups])
        qpos = np.vstack([qpos, recorded[random.integers(len(recorded), size=2 * _POSES)]])
    qpos = qpos.astype(np.float32)
    qpos[:, :3] = 0.0
    qpos[:, 2] = _CLEARANCE - skeleton.clearance(skeleton.pose(qpos)).min(axis=1)
    return qpos
