"""Converts a BVH skeleton to a `Capture`, whatever its units, axes and rest pose are."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from arena.bodies.body import FEET, ROOT, SIDES
from arena.motion import rigs
from arena.motion.bvh import Bvh, Placed
from arena.motion.capture import Capture, X, Y, Z, swing, tidy_rate
from arena.utils import frames
from arena.utils.errors import DohyoError

UP_AXES = {
    sign + name: unit * (-1 if sign else 1) for sign in ("", "-") for name, unit in zip("xyz", (X, Y, Z), strict=True)
}
MAX_RATE = 60
Parts = dict[str, Placed]

_OPENING = 0.25  # seconds at the start of a file that are searched for a T-pose
_LEAST_JUMP = 0.05  # leg lengths per frame, the smallest movement that counts as a jump out of a T-pose
_JITTER = 0.005  # leg lengths per frame, the largest movement that counts as standing still
# As a limb bends through this range, the plane of the bend takes over from the bone's rotation in giving its twist.
_CLEAR_BEND = np.radians([8, 25])
_PLANTED_SPEED = 0.3  # leg lengths per second, below which a foot may be planted
_PLANTED_HEIGHT = 0.08  # leg lengths above its lowest place, within which a foot may be planted
_MOST_TILT = math.radians(25)  # the largest tilt of a foot that still counts as flat
_TOE = np.array([0.92, 0, -0.39])  # the usual direction from the ankle to the toe


def capture(bvh: Bvh, joints: Mapping[str, str], up: str | None) -> Capture:
    places = rigs.match(bvh, joints)
    fps = tidy_rate(bvh.fps)
    wanted = places | rigs.toes(bvh, places)

    def place(values: np.ndarray) -> Parts:
        placed = bvh._replace(values=values).place(wanted.values())
        return {part: placed[joint] for part, joint in wanted.items()}

    opening = place(bvh.values[: max(4, round(_OPENING * fps))])
    rest = place(np.zeros_like(bvh.values[:1]))
    # A T-pose is dropped. Frames that a filter blended with it repeat the first clean frame, which keeps the timing.
    first, sound = _t_pose(opening, rest)
    stride = min(math.ceil(fps / MAX_RATE - 0.01), len(bvh.values) - first - 1)
    moving = place(bvh.values[np.maximum(np.arange(first, len(bvh.values), stride), sound)])
    if not (leg := float(np.median(_leg(moving)))) > 0:
        raise DohyoError("its legs have no length.")
    is_standing = _is_a_stance(rest, moving)
    neutral = rest if is_standing else _straightest(opening, moving)
    axes = _body_axes(neutral, snap=is_standing)
    up = up or _up_axis(moving, leg, axes.apply(Z) if is_standing else np.zeros(3))
    level = swing(UP_AXES[up], Z) if up != "-z" else Rotation.from_rotvec(np.pi * X)
    upright = _converted(moving, leg, level)
    rotations = _rotations(upright, _converted(neutral, leg, Rotation.identity()), axes, fps / stride)
    positions = {part: upright[part].position for limb in rigs.LIMBS for part in limb} | {ROOT: _mid(upright, "thigh")}
    names = {part: bvh.joints[places[part]].name for part in rigs.PARTS}
    found = {"up": up, "leg_units": leg, "t_pose_frames": sound, "joints": names}
    return Capture(fps / stride, rotations, positions, False, found)


def _converted(pose: Parts, unit: float, turn: Rotation) -> Parts:
    return {part: Placed(turn.apply(own.position) / unit, turn * own.rotation) for part, own in pose.items()}


def _rotations(moving: Parts, neutral: Parts, axes: Rotation, fps: float) -> dict[str, Rotation]:
    since = {part: moving[part].rotation * neutral[part].rotation[0].inv() for part in moving}
    rotations = {part: since[part] * axes for part in (ROOT, "head")}
    # The humanoid has one joint for the whole spine, so its torso points from the waist to between the shoulders.
    collar = _mid(neutral, "upper_arm")[0]
    waist = (collar + _mid(neutral, "thigh")[0]) / 2
    top, bottom = (
        moving[part].position + since[part].apply(point - neutral[part].position[0])
        for part, point in (("torso", collar), (ROOT, waist))
    )
    rotations["torso"] = swing(since["torso"].apply(collar - waist), top - bottom) * since["torso"] * axes
    for limb in rigs.LIMBS:
        is_leg = limb[-1] in FEET
        rotations |= _limb(moving, limb, rotations[ROOT if is_leg else "torso"], bend_sign=1 if is_leg else -1)
        if is_leg:  # If the rest pose spreads the legs, the foot is rolled with its leg.
            _, y, z = axes.inv().apply(neutral[limb[-1]].position[0] - neutral[limb[0]].position[0])
            foot = since[limb[-1]] * axes * Rotation.from_rotvec(math.atan2(y, -z) * X)
            ankle = moving[limb[-1]].position
            toe = moving.get(f"{limb[-1]}_toe")
            rotations[limb[-1]] = _flattened(foot if toe is None else _pointed(foot, toe.position - ankle), ankle, fps)
    return rotations


def _limb(moving: Parts, limb: tuple[str, ...], trunk: Rotation, bend_sign: int) -> dict[str, Rotation]:
    """Returns the rotations of a limb's two bones.

    Both point as the performer's do, and the hinge between them is perpendicular to both.
    """
    top, middle, end = (moving[part].position for part in limb)
    upper = frames.direction(middle - top)
    lower = frames.direction(end - middle)
    bone = moving[limb[0]].rotation
    normal = bend_sign * np.cross(upper, lower)
    bend = np.arccos(np.clip(np.sum(upper * lower, axis=1), -1, 1))
    clarity = np.interp(bend, _CLEAR_BEND, [0, 1])[:, None]
    # A straight limb keeps the hinge axis that it had when bent. A limb that never bends is assumed to have no twist.
    untwisted = swing(trunk.apply(-Z), upper) * trunk
    usual = bone.apply(bone.inv().apply(clarity * normal + 1e-4 * untwisted.apply(Y)).mean(axis=0))
    usual = frames.direction(np.cross(np.cross(upper, usual), upper))
    hinge = Rotation.from_rotvec(clarity * swing(usual, normal).as_rotvec()).apply(usual)
    rotation = Rotation.from_matrix(np.stack([np.cross(upper, hinge), hinge, -upper], axis=-1))
    return {limb[0]: rotation, limb[1]: swing(upper, lower) * rotation}


def _pointed(foot: Rotation, toe: np.ndarray) -> Rotation:
    """Turns the foot toward its toe, if the foot was not roughly flat in the neutral pose."""
    own = frames.direction(foot.inv().apply(toe).mean(axis=0))
    return foot if own @ _TOE > math.cos(_MOST_TILT) else foot * swing(_TOE, own)


def _flattened(foot: Rotation, ankle: np.ndarray, fps: float) -> Rotation:
    """Removes the tilt that a foot usually has while planted, if it is small enough to be an artefact of the rig."""
    up = foot.inv().apply(Z)
    speed = frames.length(np.gradient(ankle, axis=0)) * fps
    is_planted = (speed < _PLANTED_SPEED) & (ankle[:, 2] < ankle[:, 2].min() + _PLANTED_HEIGHT)
    is_planted &= up[:, 2] > math.cos(_MOST_TILT)
    return foot * swing(Z, np.median(up[is_planted], axis=0)) if is_planted.any() else foot


def _up_axis(moving: Parts, leg: float, at_rest: np.ndarray) -> str:
    """Guesses the file's up axis.

    It favours an axis along which the body stands and the rest pose points, and on which the body's lowest point stays
    constant and near zero.
    """
    standing = frames.direction(_mid(moving, "upper_arm") - _mid(moving, "foot")).mean(axis=0)

    def score(name: str) -> float:
        lowest = np.min([part.position @ UP_AXES[name] for part in moving.values()], axis=0) / leg
        floor, typical = np.percentile(lowest, [5, 60])
        # Standing outweighs any one other hint. The rest pose and the floor together outweigh it, for a lying body.
        wandering = min(3 * (typical - floor), 0.5)
        far = 0.6 * min(abs(floor), 1)
        return (standing + 0.6 * at_rest) @ UP_AXES[name] - wandering - far

    return max(UP_AXES, key=score)


def _body_axes(pose: Parts, snap: bool) -> Rotation:
    """Returns the body's forward, left and up axes.

    With `snap`, they are rounded to the file's axes if they are close.
    """
    up = frames.direction(_mid(pose, "upper_arm") - _mid(pose, "foot" if snap else "thigh"))[0]
    left = frames.direction(pose["left_thigh"].position - pose["right_thigh"].position)[0]
    if not np.cross(left, up).any():
        raise DohyoError("its two hips are in one place, so the direction that it faces is unknown.")
    if snap and min(np.abs(up).max(), np.abs(left).max()) > 0.95:
        up = np.round(up)
        left = np.round(left)
    return Rotation.align_vectors([up, left], [Z, Y])[0]


def _t_pose(opening: Parts, rest: Parts) -> tuple[int, int]:
    """Detects a T-pose or rest pose that a converter added at the start, as a jump away from a still, straight body.

    It returns the number of frames for which the pose is held, and the total number of frames that it affects.
    """
    steps = np.mean([frames.length(np.diff(part.position, axis=0)) for part in opening.values()], axis=0)
    usual = np.median(steps[len(steps) // 2 :])
    leg = _leg(opening)[0]
    jump = int(np.argmax(steps > _JITTER * leg))
    bones = _bones(opening)
    is_posed = np.sum(bones[:, 0] * bones[:, 1], axis=1).min() > 0.9 or np.allclose(bones, _bones(rest), atol=0.01)
    if not is_posed or steps[jump] <= max(2.5 * usual, _LEAST_JUMP * leg):
        return 0, 0
    return jump + 1, jump + int(np.argmax(steps[jump:] <= 1.5 * usual + _JITTER * leg))


def _is_a_stance(rest: Parts, moving: Parts) -> bool:
    """Whether the rest pose is a real standing pose. Some rigs lay every bone along one axis instead."""

    def agreement(part: str, line: Callable[[Parts], np.ndarray]) -> float:
        foreseen = moving[part].rotation.apply(frames.direction(line(rest))[0])
        return np.sum(foreseen * frames.direction(line(moving)), axis=1).mean()

    trunk = agreement(ROOT, lambda pose: _mid(pose, "upper_arm") - _mid(pose, "thigh"))
    shoulders = agreement("torso", lambda pose: pose["left_upper_arm"].position - pose["right_upper_arm"].position)
    return _straightness(rest)[0] > 0.8 and trunk > 0.4 and shoulders > 0.8


def _bones(pose: Parts) -> np.ndarray:
    """Returns the directions of the two bones of each limb, in the first frame."""
    return frames.direction(np.diff([[pose[part].position[0] for part in limb] for limb in rigs.LIMBS], axis=1))


def _straightness(pose: Parts) -> np.ndarray:
    """Returns a value for each frame, which is near 1 if both legs hang straight below the trunk."""
    up = frames.direction(_mid(pose, "upper_arm") - _mid(pose, "thigh"))
    bones = [pose[a].position - pose[b].position for limb in rigs.LIMBS[2:] for a, b in (limb[:2], limb[1:])]
    return np.min([np.sum(frames.direction(bone) * up, axis=1) for bone in bones], axis=0)


def _straightest(*poses: Parts) -> Parts:
    pose = max(poses, key=lambda each: _straightness(each).max())
    frame = [int(_straightness(pose).argmax())]
    return {part: Placed(at[frame], turn[frame]) for part, (at, turn) in pose.items()}


def _leg(pose: Parts) -> np.ndarray:
    legs = [[pose[part].position for part in limb] for limb in rigs.LIMBS[2:]]
    return frames.length(np.diff(legs, axis=1)).sum(axis=1).mean(axis=0)


def _mid(pose: Parts, kind: str) -> np.ndarray:
    return np.mean([pose[f"{side}_{kind}"].position for side in SIDES], axis=0)
