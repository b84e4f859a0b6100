"""The servos, default poses and body names of well-known robots.

A stored run names its preset, so the figures of an existing preset must never change.
"""

import fnmatch
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from arena.bodies.robot_model import BodyNames

Value = TypeVar("Value")
BodyPairs = tuple[tuple[str, str], ...]


class Servo(NamedTuple):
    """A joint's PD controller and motor. The units are those of `Joint`, and the armature is in kg·m²."""

    gain: float
    damping: float
    torque_limit: float
    armature: float
    action_scale: float


class Preset(NamedTuple):
    """Joints are named by patterns such as `*_knee`, without the ending `_joint` that some files give them."""

    source: str
    """The robot's file in MuJoCo Menagerie."""
    servos: Mapping[str, Servo]
    pose: Mapping[str, float]
    """The default pose, in radians. Any other joint that has a servo is at 0."""
    body_names: BodyNames
    self_collisions: BodyPairs
    """The only bodies that collide with each other."""
    spare_geoms: tuple[str, ...] = ()
    """Geoms that some of the robot's files have, and that are left out."""


def by_joint(table: Mapping[str, Value], joints: Iterable[str]) -> dict[str, Value]:
    """Returns the value of each joint that matches one of the table's patterns."""
    return {joint: value for joint in joints for pattern, value in table.items() if matches(joint, pattern)}


def matches(joint: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(joint.removesuffix("_joint"), pattern)


def _beyondmimic(armature: float, torque_limit: float) -> Servo:
    """The gains give the rotor alone a natural frequency of 10 Hz and a damping ratio of 2.

    An action of 1 asks for a quarter of the torque limit.
    """
    frequency = 2 * math.pi * 10
    gain = armature * frequency**2
    return Servo(gain, 4 * armature * frequency, torque_limit, armature, 0.25 * torque_limit / gain)


class _Limbs(NamedTuple):
    """The bodies of one side, from the trunk outward."""

    hip: str
    thigh: str
    shin: str
    foot: str
    shoulder: str
    forearm: str
    hand: str


def _body_names(root: str, torso: str, left: _Limbs, right: _Limbs) -> BodyNames:
    legs = [name for side in (left, right) for name in (side.hip, side.shin, side.foot)]
    arms = [name for side in (left, right) for name in (side.shoulder, side.forearm, side.hand)]
    tracked = tuple(dict.fromkeys([root, *legs, torso, *arms]))
    return BodyNames(torso, tracked, (left.foot, right.foot), (left.hand, right.hand))


def _likely_collisions(torso: str, left: _Limbs, right: _Limbs) -> BodyPairs:
    """Keeps the legs from crossing, and the arms out of the torso, the thighs and each other."""
    pairs = [(left.thigh, right.thigh), (left.shin, right.shin), (left.foot, right.foot), (left.hand, right.hand)]
    for own, other in ((left, right), (right, left)):
        pairs += [(own.shin, other.thigh), (own.foot, other.shin)]
        pairs += [(own.hand, own.hip), (own.hand, own.thigh), (own.hand, torso), (own.forearm, torso)]
    return tuple(dict.fromkeys(pairs))


def _unitree_sides(*links: str) -> tuple[_Limbs, _Limbs]:
    left, right = (_Limbs(*(f"{side}_{link}_link" for link in links)) for side in ("left", "right"))
    return left, right


def _g1() -> Preset:
    """All figures are BeyondMimic's."""
    sides = _unitree_sides("hip_roll", "hip_yaw", "knee", "ankle_roll", "shoulder_roll", "elbow", "wrist_yaw")
    motors = {
        _beyondmimic(0.01017752004, 88): ("*_hip_pitch", "*_hip_yaw", "waist_yaw"),
        _beyondmimic(0.025101925, 139): ("*_hip_roll", "*_knee"),
        _beyondmimic(0.00721945, 50): ("*_ankle_pitch", "*_ankle_roll", "waist_roll", "waist_pitch"),
        _beyondmimic(0.003609725, 25): ("*_shoulder_*", "*_elbow", "*_wrist_roll"),
        _beyondmimic(0.00425, 5): ("*_wrist_pitch", "*_wrist_yaw"),
    }
    legs = {"*_hip_pitch": -0.312, "*_knee": 0.669, "*_ankle_pitch": -0.363}
    arms = {"*_shoulder_pitch": 0.2, "left_shoulder_roll": 0.2, "right_shoulder_roll": -0.2, "*_elbow": 0.6}
    return Preset(
        source="unitree_g1/g1_mjx.xml",
        servos={pattern: servo for servo, patterns in motors.items() for pattern in patterns},
        pose=legs | arms,
        body_names=_body_names("pelvis", "torso_link", *sides),
        self_collisions=_likely_collisions("torso_link", *sides),
        # Menagerie's scene stands the G1 on the capsules of its feet, and never lets these boxes touch the floor.
        spare_geoms=("left_foot_box_collision", "right_foot_box_collision"),
    )


def _h1() -> Preset:
    """The gains and the pose are those of Unitree's `unitree_rl_gym`. The torques and armatures are Menagerie's."""
    sides = _unitree_sides("hip_roll", "hip_pitch", "knee", "ankle", "shoulder_roll", "elbow", "elbow")
    figures = {
        "*_hip_*": (200.0, 5.0, 200.0),
        "*_knee": (300.0, 6.0, 300.0),
        "*_ankle": (40.0, 2.0, 40.0),
        "torso": (300.0, 6.0, 200.0),
        "*_shoulder_pitch": (100.0, 2.0, 40.0),
        "*_shoulder_roll": (100.0, 2.0, 40.0),
        "*_shoulder_yaw": (100.0, 2.0, 18.0),
        "*_elbow": (100.0, 2.0, 18.0),
    }
    return Preset(
        source="unitree_h1/h1.xml",
        servos={pattern: Servo(*own, armature=0.1, action_scale=0.25) for pattern, own in figures.items()},
        pose={"*_hip_pitch": -0.4, "*_knee": 0.8, "*_ankle": -0.4},
        body_names=_body_names("pelvis", "torso_link", *sides),
        self_collisions=_likely_collisions("torso_link", *sides),
    )


def _t1() -> Preset:
    """All figures are Menagerie's but the action scale, which is Dohyo's default."""
    left = _Limbs("Hip_Roll_Left", "Hip_Yaw_Left", "Shank_Left", "left_foot_link", "AL2", "AL3", "left_hand_link")
    right = _Limbs("Hip_Roll_Right", "Hip_Yaw_Right", "Shank_Right", "right_foot_link", "AR2", "AR3", "right_hand_link")
    upper = {"*Head_*": 7.0, "*_Shoulder_*": 18.0, "*_Elbow_*": 18.0, "Waist": 30.0}
    hips = {"*_Hip_Pitch": 45.0, "*_Hip_Roll": 30.0, "*_Hip_Yaw": 30.0}
    torques = upper | hips | {"*_Knee_Pitch": 60.0, "*_Ankle_Pitch": 20.0, "*_Ankle_Roll": 15.0}
    arms = {"Left_Shoulder_Roll": -1.4, "Right_Shoulder_Roll": 1.4, "Left_Elbow_Yaw": -0.4, "Right_Elbow_Yaw": 0.4}
    return Preset(
        source="booster_t1/t1.xml",
        servos={pattern: Servo(75.0, 5.0, torque, 0.005, 1.0) for pattern, torque in torques.items()},
        pose=arms | {"*_Hip_Pitch": -0.2, "*_Knee_Pitch": 0.4, "*_Ankle_Pitch": -0.2},
        body_names=_body_names("Trunk", "Trunk", left, right),
        self_collisions=_likely_collisions("Trunk", left, right),
    )


PRESETS = {"g1": _g1(), "h1": _h1(), "t1": _t1()}
