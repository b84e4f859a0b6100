"""The built-in humanoid, which has 15 rigid bodies and up to 28 hinges. +X is forward, +Y is left and +Z is up."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from arena.utils.errors import unknown
from arena.utils.registry import Registry
from arena.utils.settings import Names, Settings

SIDES = {"right": -1.0, "left": 1.0}
FEET = ("right_foot", "left_foot")
ROOT = "pelvis"
DAMPER_LAG = 1 / 90
"""A joint's damping times this many seconds is added to its inertia, which keeps explicit damping stable.

Implicit damping would add the same inertia, but the contact solver would not account for it, and the feet would sink.
"""

# Each axis has its lowest, stance and highest angle, in radians. At zero the body stands straight with its arms down.
# The x and z axes of the right side are reversed, so equal angles on both sides make a symmetric pose.
_AXES = {
    "abdomen": {"y": (-0.6, 0.3, 1.4), "x": (-0.7, 0.0, 0.7), "z": (-0.9, 0.0, 0.9)},
    "neck": {"y": (-0.9, 0.0, 0.9), "x": (-0.7, 0.0, 0.7), "z": (-1.2, 0.0, 1.2)},
    "shoulder": {"y": (-3.1, -0.75, 1.1), "x": (-0.5, 0.25, 2.8), "z": (-1.5, 0.0, 1.5)},
    "elbow": {"y": (-2.7, -1.2, 0.0)},
    "hip": {"y": (-2.3, -0.5, 0.8), "x": (-0.5, 0.16, 1.1), "z": (-0.8, 0.0, 1.0)},
    "knee": {"y": (0.0, 0.85, 2.7)},
    "ankle": {"y": (-1.0, -0.35, 1.0), "x": (-0.7, -0.14, 0.7), "z": (-0.6, 0.0, 0.6)},
}
_CENTRAL = ("abdomen", "neck")
_ORDER = (
    *_CENTRAL,
    *(f"{side}_{joint}" for side in SIDES for joint in ("shoulder", "elbow")),
    *(f"{side}_{joint}" for side in SIDES for joint in ("hip", "knee", "ankle")),
)


class Axis(NamedTuple):
    """One hinge of the humanoid, with its limits and its stance angle in radians."""

    name: str
    joint: str
    direction: tuple[float, ...]
    low: float
    stance: float
    high: float
    mirror_sign: float

    @property
    def kind(self) -> str:
        return self.joint.rpartition("_")[2]


def _axes_of(joint: str) -> list[Axis]:
    side, _, kind = joint.rpartition("_")
    axes = []
    for letter, angles in _AXES[kind].items():
        sideways = letter != "y"
        sign = -1.0 if sideways and side == "right" else 1.0
        direction = tuple(sign * (letter == other) for other in "xyz")
        name = f"{joint}_{letter}" if len(_AXES[kind]) > 1 else joint
        axes.append(Axis(name, joint, direction, *angles, mirror_sign=-1.0 if sideways and not side else 1.0))
    return axes


_ALL_AXES = tuple(axis for joint in _ORDER for axis in _axes_of(joint))


class Lengths(Settings):
    """The lengths of the body's segments, in metres, measured from joint to joint."""

    pelvis_to_torso: PositiveFloat = 0.236
    """The height of the abdomen joint above the hips, in metres."""
    torso_to_neck: PositiveFloat = 0.224
    """The height of the neck joint above the abdomen joint, in metres."""
    shoulder_across: PositiveFloat = 0.183
    """The distance from the body's midline to each shoulder, in metres."""
    shoulder_up: PositiveFloat = 0.244
    """The height of the shoulders above the abdomen joint, in metres."""
    upper_arm: PositiveFloat = 0.275
    """The distance from shoulder to elbow, in metres."""
    forearm: PositiveFloat = 0.259
    """The distance from elbow to hand, in metres."""
    hip_across: PositiveFloat = 0.085
    """The distance from the body's midline to each hip, in metres."""
    thigh: PositiveFloat = 0.422
    """The distance from hip to knee, in metres."""
    shin: PositiveFloat = 0.410
    """The distance from knee to ankle, in metres."""
    foot: PositiveFloat = 0.19
    """The distance from heel to toe, in metres."""

    @property
    def leg(self) -> float:
        return self.thigh + self.shin


class Masses(Settings):
    """The masses of the body's parts, in kilograms."""

    pelvis: PositiveFloat = 7.0
    torso: PositiveFloat = 14.0
    head: PositiveFloat = 3.0
    upper_arm: PositiveFloat = 1.5
    forearm: PositiveFloat = 1.0
    hand: PositiveFloat = 0.4
    thigh: PositiveFloat = 5.0
    shin: PositiveFloat = 2.8
    foot: PositiveFloat = 1.0


class PerJoint(Settings):
    """One number for each kind of joint."""

    abdomen: PositiveFloat
    neck: PositiveFloat
    shoulder: PositiveFloat
    elbow: PositiveFloat
    hip: PositiveFloat
    knee: PositiveFloat
    ankle: PositiveFloat


class HumanoidSpec(Settings):
    """The settings of the built-in humanoid, from which a scene builds its players."""

    lengths: Lengths = Lengths()
    """The lengths of the body's segments, in metres."""
    masses: Masses = Masses()
    """The masses of the body's parts, in kilograms."""
    gains: PerJoint = PerJoint(abdomen=300, neck=50, shoulder=140, elbow=100, hip=300, knee=300, ankle=150)
    """The stiffness of the position servos, in N·m/rad."""
    torque_limits: PerJoint = PerJoint(abdomen=200, neck=50, shoulder=100, elbow=70, hip=200, knee=150, ankle=90)
    """The largest torque of each servo, in N·m."""
    damping_time: NonNegativeFloat = 0.08
    """A joint's damping is its gain times this many seconds.

    With much less, hands move too fast for contacts to stop.
    """
    armature: NonNegativeFloat = 0.02
    """The rotor inertia of every joint, in kg·m². A joint's damping times 1/90 s is added to it."""
    action_scale: PositiveFloat = 1.0
    """A servo's target is its stance angle plus this many radians times the action."""
    locked: Names = ()
    """The joints (`neck`, `left_ankle`) or axes (`ankle_z`) that are fixed at zero.

    A name without a side locks both.
    """

    @pydantic.field_validator("locked")
    @classmethod
    def _check_locked(cls, locked: tuple[str, ...]) -> tuple[str, ...]:
        known = {name for axis in _ALL_AXES for name in _spellings(axis)}
        for name in locked:
            if name not in known:
                raise unknown("joint", name, known)
        if all(_spellings(axis) & set(locked) for axis in _ALL_AXES):
            raise ValueError("at least one joint must stay free")
        return locked

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The free axes, in the order of a player's joints, actuators and actions."""
        return tuple(axis for axis in _ALL_AXES if not _spellings(axis) & set(self.locked))

    @property
    def parts(self) -> list["Part"]:
        """The rigid bodies, in an order in which each comes after its parent."""
        return _parts(self.lengths)

    def build(self) -> mujoco.MjSpec:
        """Builds a model of the body alone, with a free root, ready to be attached to a scene."""
        spec = mujoco.MjSpec()
        spec.compiler.degree = False
        bodies = {"": spec.worldbody}
        for part in self.parts:
            body = bodies[part.name] = bodies[part.parent].add_body(name=part.name, pos=part.offset)
            mass = getattr(self.masses, part.name.removeprefix("left_").removeprefix("right_"))
            for index, shape in enumerate(part.shapes):
                body.add_geom(name=f"{part.name}_{index}", mass=mass / len(part.shapes), **shape)
            for axis in self.axes:
                if axis.joint == part.joint:
                    self._add_servo(spec, body, axis)
        bodies[ROOT].add_freejoint(name="root")
        return spec

    def _add_servo(self, spec: mujoco.MjSpec, body: mujoco.MjsBody, axis: Axis) -> None:
        gain = getattr(self.gains, axis.kind)
        limit = getattr(self.torque_limits, axis.kind)
        damping = gain * self.damping_time
        body.add_joint(
            name=axis.name,
            axis=axis.direction,
            range=(axis.low, axis.high),
            damping=damping,
            armature=self.armature + damping * DAMPER_LAG,
        )
        servo = spec.add_actuator(
            name=axis.name, target=axis.name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=(-limit, limit)
        )
        servo.set_to_position(kp=gain)


def twin_of(name: str) -> str:
    """Returns the name of the same part on the other side of the body."""
    return name.replace("left_", "right_") if "left_" in name else name.replace("right_", "left_")


def _spellings(axis: Axis) -> set[str]:
    return {axis.name, axis.joint, axis.kind, axis.name.removeprefix("left_").removeprefix("right_")}


class Part(NamedTuple):
    name: str
    parent: str
    joint: str
    offset: tuple[float, float, float]
    shapes: list[dict[str, Any]]


def _sphere(radius: float, height: float = 0.0) -> dict[str, Any]:
    return {"type": mujoco.mjtGeom.mjGEOM_SPHERE, "size": (radius, 0, 0), "pos": (0, 0, height)}


def _capsule(radius: float, start: tuple[float, ...], end: tuple[float, ...]) -> dict[str, Any]:
    return {"type": mujoco.mjtGeom.mjGEOM_CAPSULE, "size": (radius, 0, 0), "fromto": np.r_[start, end]}


def _limb(radius: float, length: float) -> list[dict[str, Any]]:
    return [_capsule(radius, (0, 0, -0.08 * length), (0, 0, -0.88 * length))]


def _bar(radius: float, half_width: float, height: float) -> dict[str, Any]:
    return _capsule(radius, (0, -half_width, height), (0, half_width, height))


def _parts(n: Lengths) -> list[Part]:
    chest = _bar(0.11, 0.4 * n.shoulder_across, 0.7 * n.shoulder_up)
    # Two capsules make a flat sole, and cost MJX far less than a box.
    sole = [_capsule(0.028, (-0.28 * n.foot, 0.7 * y, -0.02), (0.72 * n.foot, y, -0.02)) for y in (-0.028, 0.028)]
    parts = [
        Part(ROOT, "", "", (0, 0, 0), [_bar(0.105, 0.55 * n.hip_across, 0.05)]),
        Part("torso", ROOT, "abdomen", (0, 0, n.pelvis_to_torso), [_sphere(0.13), chest]),
        Part("head", "torso", "neck", (0, 0, n.torso_to_neck), [_sphere(0.1, 0.15)]),
    ]
    for side, y in SIDES.items():
        arm = f"{side}_upper_arm"
        forearm = f"{side}_forearm"
        shoulder = (0, y * n.shoulder_across, n.shoulder_up)
        parts += [
            Part(arm, "torso", f"{side}_shoulder", shoulder, _limb(0.05, n.upper_arm)),
            Part(forearm, arm, f"{side}_elbow", (0, 0, -n.upper_arm), _limb(0.042, n.forearm)),
            Part(f"{side}_hand", forearm, "", (0, 0, -n.forearm), [_sphere(0.05)]),
        ]
    for side, y in SIDES.items():
        thigh = f"{side}_thigh"
        shin = f"{side}_shin"
        parts += [
            Part(thigh, ROOT, f"{side}_hip", (0, y * n.hip_across, 0), _limb(0.068, n.thigh)),
            Part(shin, thigh, f"{side}_knee", (0, 0, -n.thigh), _limb(0.05, n.shin)),
            Part(f"{side}_foot", shin, f"{side}_ankle", (0, 0, -n.shin), sole),
        ]
    return parts


BODIES = Registry(
    "body",
    {
        "full": HumanoidSpec(),
        "quick": HumanoidSpec(locked=("neck", "shoulder_z", "ankle_z")),
        # The default damping limits a knee to 6 rad/s, which is too slow to follow motion capture.
        "agile": HumanoidSpec(
            gains=PerJoint(abdomen=600, neck=100, shoulder=200, elbow=150, hip=500, knee=500, ankle=300),
            damping_time=0.025,
        ),
    },
)


def by_name(body: Any) -> Any:
    """Lets a setting give the name of a registered body in place of its values."""
    return BODIES[body] if isinstance(body, str) else body
