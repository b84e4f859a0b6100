"""Simple clips that are computed from a few curves, so that every recipe runs without a download."""

from collections.abc import Callable

import numpy as np

from arena.bodies.body import SIDES, Lengths
from arena.motion.clip import JOINTS, Clip
from arena.utils.registry import Registry

PREFIX = "generated:"
ALL = PREFIX + "all"
_FPS = 30.0
_ANKLE = 0.048  # metres from the sole to the ankle
Curves = dict[str, np.ndarray | float]


def walk(lengths: Lengths) -> Clip:
    phase = np.linspace(0, 1, 34)
    stride = 1.1 * lengths.leg
    stance = 0.6
    sway = -0.025 * np.sin(2 * np.pi * (phase - 0.05))
    height = 0.945 + 0.012 * np.cos(4 * np.pi * (phase - 0.3))
    root = np.column_stack([stride * phase, sway, lengths.leg * height + _ANKLE])
    curves = _arms_at_ease()
    for side, own in zip(SIDES, (phase % 1, (phase + 0.5) % 1), strict=True):
        swung = np.clip((own - stance) / (1 - stance), 0, 1)
        ahead = stride * (stance / 2 - own + (1 - np.cos(np.pi * swung)) / 2)
        drop = lengths.leg * (height - 0.09 * np.sin(np.pi * swung) ** 2)
        curves |= _leg(side, lengths, ahead, -SIDES[side] * sway, drop)
        curves[f"{side}_shoulder_y"] = 0.35 * np.cos(2 * np.pi * own)
    return _clip("walk", lengths, root, curves | {"abdomen_y": 0.08})


def squat(lengths: Lengths) -> Clip:
    depth = (1 - np.cos(np.linspace(0, 2 * np.pi, 76))) / 2
    back = 0.12 * lengths.leg * depth
    drop = lengths.leg * (0.98 - 0.3 * depth)
    curves = _arms_at_ease()
    for side in SIDES:
        curves |= _leg(side, lengths, back + 0.03, 0 * depth, drop) | {f"{side}_shoulder_y": -1.9 * depth}
    root = np.column_stack([-back, 0 * depth, drop + _ANKLE])
    return _clip("squat", lengths, root, curves | {"abdomen_y": 0.6 * depth})


def wave(lengths: Lengths) -> Clip:
    swing = np.sin(np.linspace(0, 2 * np.pi, 31))
    drop = np.full_like(swing, 0.98 * lengths.leg)
    curves = _arms_at_ease()
    for side in SIDES:
        curves |= _leg(side, lengths, 0 * swing - 0.02, 0 * swing, drop)
    curves |= {"right_shoulder_y": -1.3, "right_shoulder_x": 0.6, "right_shoulder_z": 0.5 * swing, "right_elbow": -1.5}
    return _clip("wave", lengths, np.column_stack([0 * swing, 0 * swing, drop + _ANKLE]), curves)


def _arms_at_ease() -> Curves:
    return {f"{side}_{joint}": angle for side in SIDES for joint, angle in (("shoulder_x", 0.12), ("elbow", -0.35))}


def _leg(side: str, lengths: Lengths, ahead: np.ndarray, outward: np.ndarray, drop: np.ndarray) -> Curves:
    """Returns the leg's joint angles that put the ankle at that offset from the hip, with the sole level."""
    thigh = lengths.thigh
    shin = lengths.shin
    roll = np.arctan2(outward, drop)
    knee = np.arccos(np.clip((ahead**2 + outward**2 + drop**2 - thigh**2 - shin**2) / (2 * thigh * shin), -1, 1))
    hip = -np.arctan2(ahead, drop) - np.arctan2(shin * np.sin(knee), thigh + shin * np.cos(knee))
    angles = {"hip_y": hip, "hip_x": roll, "knee": knee, "ankle_y": -hip - knee, "ankle_x": -roll}
    return {f"{side}_{joint}": values for joint, values in angles.items()}


def _clip(name: str, lengths: Lengths, root: np.ndarray, curves: Curves) -> Clip:
    columns = np.broadcast_arrays(*root.T, 1.0, 0.0, 0.0, 0.0, *(curves.get(joint, 0.0) for joint in JOINTS))
    return Clip(PREFIX + name, _FPS, np.column_stack(columns), lengths, loop=True)


GENERATED: Registry[Callable[[Lengths], Clip]] = Registry(
    "generated clip", {PREFIX + make.__name__: make for make in (walk, squat, wave)}
)
