"""Retargets a capture to a robot on two legs.

Its bones point as the performer's do, and its hips and feet follow the performer's, scaled to its legs. A first
solution shows where the floor is and how the feet can turn. The second keeps the feet planted on that floor.
"""

import numpy as np
import scipy.ndimage
from scipy.spatial.transform import Rotation

from arena.bodies import anatomy
from arena.bodies.body import ROOT, SIDES, Lengths
from arena.bodies.robot_skeleton import RobotSkeleton, of_robot
from arena.bodies.robots import RobotSettings
from arena.motion import edits, footing, inverse_kinematics, quality, rigs, robot_limbs
from arena.motion.capture import Capture, X, Y, Z
from arena.motion.clip import Clip
from arena.motion.inverse_kinematics import Goal
from arena.utils import frames
from arena.utils.errors import DohyoError

# The weights of directions are per radian, and those of points per leg length.
_HIPS = (8.0, 8.0, 4.0)
_ANKLE = 30.0
_TRUNK = 1.5
_HEAD = 0.3
_SOLE = 3.0
_TOES = 0.7
_ARM_BONE = 1.0
_LEG_BONE = 0.4
_HINGE = 0.3
_CROUCH = 0.01  # leg lengths by which the hips are lowered, so that the legs have some reach to spare
_BLUR = 0.015  # seconds over which the capture and the solution are smoothed


def retarget(name: str, capture: Capture, robot: RobotSettings) -> tuple[Clip, dict[str, np.ndarray]]:
    """Returns the clip, and its errors from the capture in each frame."""
    skeleton = of_robot(robot.robot_model())
    if not skeleton.anatomy.legs:
        raise DohyoError(
            f"{name} is a person's motion, which fits only a robot on two legs. The feet of {robot.mjcf} are"
            f" {', '.join(skeleton.feet)}. If it has two legs, name their feet in task.robot.feet."
        )
    fit = _Fit(skeleton, capture)

    def solved() -> Clip:
        qpos = inverse_kinematics.solve(skeleton, fit.goals(), fit.ranges, fit.first_root(), capture.fps)
        return Clip(name, capture.fps, qpos, Lengths(), capture.loop, robot=robot).moving(qpos)

    fit.plant(solved())
    clip = solved()
    clip = edits.within_limits(clip.moving(fit.blurred(clip.qpos)))
    return clip, fit.misfit(clip)


class _Fit:
    """Holds the targets in metres. A rotation in it is relative to the part's orientation in the stance."""

    def __init__(self, skeleton: RobotSkeleton, capture: Capture) -> None:
        self._skeleton = skeleton
        self._capture = capture
        positions, orientations = skeleton.pose(np.r_[0, 0, 0, 1, 0, 0, 0, [j.stance for j in skeleton.joints]][None])
        self._places = positions[0]
        self._turns = Rotation.from_quat(orientations[0], scalar_first=True)
        legs, arms, _ = skeleton.anatomy
        self._legs = {side: robot_limbs.measure(skeleton, chain, is_leg=True) for side, chain in legs.items()}
        self._arms = {side: robot_limbs.measure(skeleton, chain, is_leg=False) for side, chain in arms.items()}
        self._limbs = {
            names: limbs[side]
            for names, limbs in zip(rigs.LIMBS, (self._arms, self._arms, self._legs, self._legs), strict=True)
            if (side := names[0].partition("_")[0]) in limbs
        }
        self.ranges = {joint: bent for limb in self._limbs.values() for joint, bent in limb.ranges.items()}
        self._leg = float(np.mean([frames.length(leg.bones).sum() for leg in self._legs.values()]))
        self._between_hips = np.mean([leg.points[0] for leg in self._legs.values()], axis=0)
        at = {part: self._leg * rows for part, rows in capture.positions.items()}
        self._hips = (at["left_thigh"] + at["right_thigh"]) / 2 - _CROUCH * self._leg * Z
        # Wider hips put the feet further apart, so that the legs keep their directions.
        left = capture.rotations[ROOT].apply(Y)
        wider = (self._legs["left"].points[0] - self._between_hips)[1]
        wider -= np.median(frames.length(at["left_thigh"] - at["right_thigh"])) / 2
        self._ankles = {side: self.blurred(at[f"{side}_foot"] + sign * wider * left) for side, sign in SIDES.items()}
        self._feet = {side: capture.rotations[f"{side}_foot"] for side in SIDES}

    def first_root(self) -> np.ndarray:
        turn = self._capture.rotations[ROOT][0]
        return np.r_[self._hips[0] - turn.apply(self._between_hips), turn.as_quat(scalar_first=True)]

    def goals(self) -> list[Goal]:
        rotations = self._capture.rotations
        pelvis = self._legs["left"].base
        torso = next((arm.base for arm in self._arms.values()), pelvis)
        weights = np.array(_HIPS) / self._leg
        goals = [Goal(pelvis, self._local(pelvis, self._between_hips), self.blurred(self._hips), weights, True)]
        oriented = [(pelvis, ROOT, _TRUNK), (torso, "torso", _TRUNK)]
        if neck := self._skeleton.anatomy.neck:
            oriented.append((anatomy.joint_bodies(self._skeleton.robot_model)[neck[-1]] - 1, "head", _HEAD))
        for part, name, weight in oriented:
            goals += [self._pointing(part, axis, rotations[name].apply(axis), weight) for axis in (X, Z)]
        for names, limb in self._limbs.items():
            weight = _LEG_BONE if names[-1].endswith("foot") else _ARM_BONE
            for part, bone, name in zip((limb.upper, limb.lower), limb.bones, names[:2], strict=True):
                goals.append(self._pointing(part, frames.direction(bone), rotations[name].apply(-Z), weight))
            goals.append(self._pointing(limb.lower, limb.hinge, rotations[names[0]].apply(Y), _HINGE))
        for side, leg in self._legs.items():
            ankle = self._local(leg.tip, leg.points[-1])
            goals.append(Goal(leg.tip, ankle, self._ankles[side], _ANKLE / self._leg, True))
            for axis, weight in ((Z, _SOLE), (X, _TOES)):
                goals.append(
                    Goal(leg.tip, self._turns[leg.tip].inv().apply(axis), self._feet[side].apply(axis), weight)
                )
        return goals

    def plant(self, clip: Clip) -> None:
        """Moves the targets to the floor that a first solution shows, and plants the feet on it."""
        skeleton = self._skeleton
        rise = (edits.find_floor(clip).qpos - clip.qpos)[:, :3]
        self._hips = self._hips + rise
        orientations = skeleton.pose(clip.qpos).orientations
        for side, leg in self._legs.items():
            parts = [skeleton.names.index(foot) for foot in skeleton.feet]
            parts = [part for part in parts if skeleton.moved_by[part, skeleton.anatomy.legs[side][0]]]
            shapes = [np.c_[self._world(p, skeleton.spheres[p][:, :3]), skeleton.spheres[p][:, 3]] for p in parts]
            spheres = (np.concatenate(shapes) - np.r_[leg.points[-1], 0]) / self._leg
            ends = np.concatenate([self._world(part, skeleton.heel_and_toe(part)) for part in parts])
            sole = (ends[[ends[:, 0].argmin(), ends[:, 0].argmax()]] - leg.points[-1]) / self._leg
            turn = Rotation.from_quat(orientations[:, leg.tip], scalar_first=True) * self._turns[leg.tip].inv()
            path = (self._ankles[side] + rise) / self._leg
            path, self._feet[side] = footing.plant(path, turn, sole, spheres, clip.fps)
            self._ankles[side] = self._leg * path

    def misfit(self, clip: Clip) -> dict[str, np.ndarray]:
        """Compares the joints of the limbs, relative to the point between the hips."""
        positions, orientations = self._skeleton.pose(clip.qpos)

        def carried(part: int, point: np.ndarray) -> np.ndarray:
            turn = Rotation.from_quat(orientations[:, part], scalar_first=True)
            return positions[:, part] + turn.apply(self._local(part, point))

        limbs = self._limbs.values()
        here = np.array([list(map(carried, (limb.upper, limb.lower, limb.lower), limb.points)) for limb in limbs])
        there = self._leg * np.array([[self._capture.positions[part] for part in names] for names in self._limbs])
        return quality.misfit(*(each - each[-2:, 0].mean(axis=0) for each in (here, there)))

    def _pointing(self, part: int, direction: np.ndarray, targets: np.ndarray, weight: float) -> Goal:
        return Goal(part, self._turns[part].inv().apply(direction), frames.direction(self.blurred(targets)), weight)

    def _local(self, part: int, point: np.ndarray) -> np.ndarray:
        return self._turns[part].inv().apply(point - self._places[part])

    def _world(self, part: int, points: np.ndarray) -> np.ndarray:
        return self._places[part] + self._turns[part].apply(points)

    def blurred(self, rows: np.ndarray) -> np.ndarray:
        """Smooths rows over time. Their ends are continued in a straight line, which keeps the speed there."""
        sigma = _BLUR * self._capture.fps
        margin = int(4 * sigma) + 1
        longer = np.pad(rows, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
        return scipy.ndimage.gaussian_filter1d(longer, sigma, axis=0)[margin:-margin]
