"""Reads AMASS's archives, in the layouts of SMPL, SMPL-H and SMPL-X.

They hold rotations but no bones, which come from the separately licensed SMPL model. A typical adult's bones stand in.
"""

import logging
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from arena.motion import bvh, numbers
from arena.motion.bvh import Bvh
from arena.utils import frames
from arena.utils.errors import DohyoError

_RATES = ("mocap_framerate", "mocap_frame_rate")
_STATURES = (0.7, 1.3)  # the performer's size as a multiple of ours, outside of which an estimate is not believed
_STRIDING = 0.3  # m/s of a foot relative to the pelvis, above which it shows the performer's size
# These are SMPL's first 22 joints, in its order, with their parents and offsets in metres. It stands in a T-pose, with
# +X to its left, +Y up and +Z ahead.
_JOINTS = (
    ("pelvis", -1, (0, 0, 0)),
    ("left_hip", 0, (0.07, -0.09, 0)),
    ("right_hip", 0, (-0.07, -0.09, 0)),
    ("spine1", 0, (0, 0.11, -0.02)),
    ("left_knee", 1, (0.03, -0.38, 0)),
    ("right_knee", 2, (-0.03, -0.38, 0)),
    ("spine2", 3, (0, 0.14, 0)),
    ("left_ankle", 4, (-0.01, -0.4, -0.03)),
    ("right_ankle", 5, (0.01, -0.4, -0.03)),
    ("spine3", 6, (0, 0.05, 0.02)),
    ("left_toe", 7, (0.02, -0.06, 0.12)),
    ("right_toe", 8, (-0.02, -0.06, 0.12)),
    ("neck", 9, (0, 0.21, -0.03)),
    ("left_collar", 9, (0.08, 0.12, -0.02)),
    ("right_collar", 9, (-0.08, 0.12, -0.02)),
    ("head", 12, (0, 0.08, 0.04)),
    ("left_shoulder", 13, (0.1, 0.03, 0)),
    ("right_shoulder", 14, (-0.1, 0.03, 0)),
    ("left_elbow", 16, (0.26, 0, 0)),
    ("right_elbow", 17, (-0.26, 0, 0)),
    ("left_wrist", 18, (0.25, 0, 0)),
    ("right_wrist", 19, (-0.25, 0, 0)),
)
_ANKLES = (7, 8)
_HEAD = 15
_log = logging.getLogger("dohyo")


def is_one(keys: set[str]) -> bool:
    return bool(keys & {"poses", "pose_body"})


def read(path: Path, up: np.ndarray) -> Bvh:
    """`up` is the unit vector that points up in the file, which is +Z in AMASS."""
    content = numbers.read_npz(path, ("trans", "poses", "root_orient", "pose_body", *_RATES))
    root = numbers.array(path, content, "trans", (None, 3))
    if "pose_body" in content:
        widths = {"root_orient": 3, "pose_body": 3 * len(_JOINTS) - 3}
        vectors = np.hstack([numbers.array(path, content, key, (len(root), width)) for key, width in widths.items()])
    elif (vectors := numbers.array(path, content, "poses", (len(root), None))).shape[1] < 3 * len(_JOINTS):
        raise DohyoError(f"{path} has {vectors.shape[1]} numbers in a pose. SMPL has 72, SMPL-H 156 and SMPL-X 165.")
    fps = numbers.rate(path, content, next((key for key in _RATES if key in content), _RATES[0]))
    turns = [Rotation.from_rotvec(vectors[:, 3 * joint : 3 * joint + 3]) for joint in range(len(_JOINTS))]
    placed = bvh.assemble(_JOINTS, fps, root, turns).place([*_ANKLES, _HEAD])
    trunk = frames.direction(placed[_HEAD].position - root)
    if (trunk @ up).max() < 0.5:
        _log.warning("The body in %s is never upright. If its up axis is not AMASS's z, give it with --up.", path.name)
    ankles = np.array([placed[ankle].position - root for ankle in _ANKLES])
    return bvh.assemble(_JOINTS, fps, root / _stature(root, ankles, up, fps), turns)


def _stature(root: np.ndarray, ankles: np.ndarray, up: np.ndarray, fps: float) -> float:
    """Estimates the size of the performer from the strides, since a planted foot moves back as the pelvis moves on.

    `ankles` are relative to the pelvis. Without strides across the floor, it returns 1.
    """
    heights = ((root + ankles) @ up)[:, 1:]
    is_planted = heights < np.percentile(heights, 35)
    backward = -np.diff(ankles, axis=1)[is_planted] * fps
    onward = np.broadcast_to(np.diff(root, axis=0), (2, len(root) - 1, 3))[is_planted] * fps
    is_striding = frames.length(backward) > _STRIDING
    if is_striding.sum() < 0.25 * fps:
        return 1.0
    ratio = np.median(np.sum(onward * backward, axis=1)[is_striding] / np.sum(backward[is_striding] ** 2, axis=1))
    return float(ratio) if _STATURES[0] < ratio < _STATURES[1] else 1.0
