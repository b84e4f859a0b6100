"""Generated clips of a boxer's moves, in the orthodox stance. All but the kick step to the same rhythm."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arena.bodies.body import SIDES, Lengths
from arena.motion.clip import Clip
from arena.motion.curves import ANKLE, FPS, Curves, as_clip, leg

Pose = Mapping[str, float]
"""Joint angles in radians. `forward`, `leftward` and `height` place the pelvis over the feet, in leg lengths."""


def _arm(side: str, y: float, x: float, z: float, elbow: float) -> Pose:
    return {f"{side}_shoulder_y": y, f"{side}_shoulder_x": x, f"{side}_shoulder_z": z, f"{side}_elbow": elbow}


def _twist(radians: float) -> Pose:
    """Turns the shoulders to the left, while the head keeps looking ahead."""
    return {"abdomen_z": radians, "neck_z": -0.8 * radians}


_GUARD = {
    **{"forward": 0.0, "leftward": 0.0, "height": 0.9, "abdomen_y": 0.12, "abdomen_x": 0.0, "neck_y": 0.1},
    **_twist(-0.25),
    **_arm("left", -0.95, 0.1, -0.2, -2.0),
    **_arm("right", -0.7, 0.0, -0.5, -2.15),
}
_JAB = {"forward": 0.04, **_twist(-0.65), **_arm("left", -1.72, 0.36, -0.3, -0.25)}
_CROSS = {"forward": 0.06, **_twist(0.65), **_arm("right", -1.72, 0.36, -0.3, -0.25), "left_elbow": -2.15}
_HOOK = {"forward": 0.05, **_twist(-0.75), **_arm("left", -1.6, 0.95, -1.0, -1.0)}
_BODY_SHOT = {**_CROSS, "height": 0.87, "abdomen_y": 0.35, "right_shoulder_y": -1.6}
_FEET = {"left": (0.17, 0.06), "right": (-0.15, 0.06)}  # leg lengths ahead of the hip, and outward from it
_SECONDS = 0.5
_SWING = 0.4  # the share of a cycle for which a stepping foot is off the floor
_STEP_HEIGHT = 0.09  # leg lengths
_BOUNCE = 0.012  # leg lengths
_KICK_SECONDS = 0.8
_ON_ONE_LEG = {"forward": 0.12, "leftward": 0.13, "height": 0.94, "abdomen_y": -0.1}
_KNEE_RAISED = {"right_hip_y": -1.5, "right_hip_x": 0.0, "right_knee": 1.8, "right_ankle_y": 0.0, "right_ankle_x": 0.0}
_LEG_EXTENDED = {"right_knee": 0.2}


class Move(NamedTuple):
    pose: Pose = {}
    """What differs from the guard."""
    peak: float | None = None
    """The share of the cycle at which a punch reaches its pose. With None, the pose is held throughout."""
    velocity: tuple[float, float] = (0.0, 0.0)
    """How fast the boxer steps forward and to the left, in leg lengths per second."""


# The two hands punch half a cycle apart, so that one punch can follow the other at once.
MOVES = {
    "guard": Move(),
    "advance": Move(velocity=(0.9, 0.0)),
    "retreat": Move(velocity=(-0.9, 0.0)),
    "step-left": Move(velocity=(0.0, 0.6)),
    "step-right": Move(velocity=(0.0, -0.6)),
    "jab": Move(_JAB, peak=0.5),
    "step-jab": Move(_JAB, peak=0.5, velocity=(0.7, 0.0)),
    "cross": Move(_CROSS, peak=0.0),
    "hook": Move(_HOOK, peak=0.5),
    "body-shot": Move(_BODY_SHOT, peak=0.0),
    "slip-left": Move({"leftward": -0.03, "height": 0.87, "abdomen_y": 0.25, "abdomen_x": -0.5}),
    "slip-right": Move({"leftward": 0.03, "height": 0.87, "abdomen_y": 0.25, "abdomen_x": 0.5}),
    "duck": Move({"forward": -0.05, "height": 0.79, "abdomen_y": 0.55}),
}


def make(name: str, lengths: Lengths) -> Clip:
    move = MOVES[name]
    phase = np.linspace(0, 1, round(_SECONDS * FPS) + 1)
    reach = np.ones_like(phase) if move.peak is None else np.abs(np.cos(np.pi * (phase - move.peak))) ** 3
    pose = {key: rest + reach * (move.pose.get(key, rest) - rest) for key, rest in _GUARD.items()}
    stride = _SECONDS * np.array([*move.velocity, 0.0])
    height = pose.pop("height") + _BOUNCE * np.sin(4 * np.pi * (phase - 0.125))
    pelvis = np.column_stack([pose.pop("forward"), pose.pop("leftward"), height]) + np.outer(phase, stride)
    curves: Curves = dict(pose)
    for side, start in (("left", 0.05), ("right", 0.55)):
        ahead, outward = _FEET[side]
        foot = np.array([ahead, SIDES[side] * outward, 0.0]) + _step(phase, start, stride)
        curves |= _reach(side, lengths, foot - pelvis)
    return as_clip(name, lengths, lengths.leg * pelvis + [0.0, 0.0, ANKLE], curves)


def _step(phase: np.ndarray, start: float, stride: np.ndarray) -> np.ndarray:
    """The path of a foot that swings once in the cycle. On average it keeps level with the pelvis."""
    swung = np.clip((phase - start) / _SWING, 0, 1)
    path = np.outer((1 - np.cos(np.pi * swung)) / 2 + start + _SWING / 2 - 0.5, stride)
    path[:, 2] = _STEP_HEIGHT * np.sin(np.pi * swung) ** 2
    return path


def kick(lengths: Lengths) -> Clip:
    """A front kick with the rear leg, from the guard and back to it.

    The hip and the knee stay within the angles that the servos can be asked for with the default `action_scale`.
    """
    phase = np.linspace(0, 1, round(_KICK_SECONDS * FPS) + 1)
    pose = {key: rest + _bump(phase, 1.0) * (_ON_ONE_LEG.get(key, rest) - rest) for key, rest in _GUARD.items()}
    pelvis = np.column_stack([pose.pop("forward"), pose.pop("leftward"), pose.pop("height")])
    curves: Curves = dict(pose)
    for side, (ahead, outward) in _FEET.items():
        curves |= _reach(side, lengths, np.array([ahead, SIDES[side] * outward, 0.0]) - pelvis)
    for angles, width in ((_KNEE_RAISED, 0.7), (_LEG_EXTENDED, 0.35)):
        share = np.minimum(1.3 * _bump(phase, width), 1.0)
        curves |= {joint: curves[joint] + share * (angle - curves[joint]) for joint, angle in angles.items()}
    return as_clip("kick", lengths, lengths.leg * pelvis + [0.0, 0.0, ANKLE], curves)


def _bump(phase: np.ndarray, width: float) -> np.ndarray:
    """Rises smoothly from 0 to 1 and falls back, within that share of the cycle around its middle."""
    return np.cos(np.pi * np.clip((phase - 0.5) / width, -0.5, 0.5)) ** 2


def _reach(side: str, lengths: Lengths, foot: np.ndarray) -> Curves:
    """The angles of a leg whose ankle is at those offsets from its hip, in leg lengths."""
    x, y, z = (lengths.leg * foot).T
    return leg(side, lengths, x, SIDES[side] * y, -z)
