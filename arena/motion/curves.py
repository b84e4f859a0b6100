"""Builds a looping clip of the built-in body from one curve for each joint."""

import numpy as np

from arena.bodies.body import SIDES, Lengths
from arena.motion.clip import JOINTS, Clip

PREFIX = "generated:"
FPS = 30.0
ANKLE = 0.048  # metres from the sole to the ankle
Curves = dict[str, np.ndarray | float]


def arms_at_ease() -> Curves:
    return {f"{side}_{joint}": angle for side in SIDES for joint, angle in (("shoulder_x", 0.12), ("elbow", -0.35))}


def leg(side: str, lengths: Lengths, ahead: np.ndarray, outward: np.ndarray, drop: np.ndarray) -> Curves:
    """Returns the leg's joint angles that put the ankle at that offset from the hip, with the sole level."""
    thigh = lengths.thigh
    shin = lengths.shin
    roll = np.arctan2(outward, drop)
    knee = np.arccos(np.clip((ahead**2 + outward**2 + drop**2 - thigh**2 - shin**2) / (2 * thigh * shin), -1, 1))
    hip = -np.arctan2(ahead, drop) - np.arctan2(shin * np.sin(knee), thigh + shin * np.cos(knee))
    angles = {"hip_y": hip, "hip_x": roll, "knee": knee, "ankle_y": -hip - knee, "ankle_x": -roll}
    return {f"{side}_{joint}": values for joint, values in angles.items()}


def as_clip(name: str, lengths: Lengths, root: np.ndarray, curves: Curves) -> Clip:
    """The root stays level and faces +X. A joint without a curve stays at zero."""
    columns = np.broadcast_arrays(*root.T, 1.0, 0.0, 0.0, 0.0, *(curves.get(joint, 0.0) for joint in JOINTS))
    return Clip(PREFIX + name, FPS, np.column_stack(columns), lengths, loop=True)
