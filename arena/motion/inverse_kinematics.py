"""Inverse kinematics for a robot, frame by frame, by Levenberg-Marquardt steps within its joints' limits."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from jaxtyping import Float

from arena.bodies.robot_skeleton import RobotSkeleton

_POSTURE = 0.06  # the weight of a radian from the stance, which settles the joints that no goal determines
_STEADINESS = 0.004  # the weight of a joint's speed, in seconds per radian
_DAMPING = 0.02
_BACKING_OFF = 10.0  # the factor by which the damping grows after a step that made things worse
_TOP_SPEED = 20.0  # rad/s
_LONGEST_STEP = 0.4  # radians in one iteration
_CONVERGED = 2e-3  # radians
_ITERATIONS = 12
_FIRST_ITERATIONS = 100
_RETRY_SECONDS = 0.1
_WORTH_UNWINDING = 0.15  # squared radians of error
_GAP = 0.02  # the distance that is kept between parts that can collide, in heights of the centre of mass
_SEPARATION = 5.0  # the weight of a shortfall in that distance, in the same unit


class Goal(NamedTuple):
    """A point or a direction that is fixed in a part, and where it should be in the world in each frame."""

    part: int
    local: Float[np.ndarray, "3"]
    targets: Float[np.ndarray, "frames 3"]
    weight: float | np.ndarray
    """The weight of its error, or one for each of the world's axes."""
    is_point: bool = False


def solve(
    skeleton: RobotSkeleton,
    goals: Sequence[Goal],
    ranges: Mapping[int, tuple[float, float]],
    root: Float[np.ndarray, "7"],
    fps: float,
) -> Float[np.ndarray, "frames nq"]:
    """Returns a row of `qpos` for each frame. The search starts from the stance, with its root at `root`.

    `ranges` replaces the limits of some joints. A joint that moves no goal's part stays as it is in the stance.
    """
    is_used = skeleton.moved_by[[goal.part for goal in goals]].sum(axis=0) > 0
    limits = [
        ranges.get(index, (joint.low, joint.high) if is_used[index] else (joint.stance, joint.stance))
        for index, joint in enumerate(skeleton.joints)
    ]
    solver = _Solver(skeleton, goals, np.array(limits), root)
    targets = np.stack([goal.targets for goal in goals], axis=1)
    solver.reach(targets[0], 0.0, _FIRST_ITERATIONS)
    rows = []
    for frame, each in enumerate(targets):
        solver.reach(each, fps, _ITERATIONS)
        if frame % math.ceil(_RETRY_SECONDS * fps) == 0:
            for arm in skeleton.anatomy.arms.values():
                solver.unwind(each, arm)
        rows.append(solver.qpos.copy())
    qpos = skeleton.from_model(np.array(rows))
    forward = _no_faster(qpos[:, 7:], _TOP_SPEED / fps)
    backward = _no_faster(qpos[::-1, 7:], _TOP_SPEED / fps)[::-1]
    return np.hstack([qpos[:, :7], (forward + backward) / 2])


def _no_faster(angles: np.ndarray, most: float) -> np.ndarray:
    """Spreads each jump over the frames after it."""
    return np.array(list(itertools.accumulate(angles, lambda last, new: np.clip(new, last - most, last + most))))


class _Solver:
    """Its unknowns are the root's six degrees of freedom, followed by the actuated joints."""

    def __init__(self, skeleton: RobotSkeleton, goals: Sequence[Goal], limits: np.ndarray, root: np.ndarray) -> None:
        robot = skeleton.robot_model
        self._size = robot.centre[2]
        self._model = model = copy.copy(robot.model)
        self._data = data = mujoco.MjData(model)
        self.qpos = data.qpos
        self._angles = robot.angle_columns
        self._dofs = np.r_[:6, robot.speed_columns]
        self._moved_by = np.pad(skeleton.moved_by, ((1, 0), (6, 0)), constant_values=True)  # It has the world's row.
        self._low, self._high = limits.T
        self._stance = np.array([joint.stance for joint in robot.joints])
        self._bodies = np.array([goal.part + 1 for goal in goals])
        self._locals = np.array([goal.local for goal in goals])[..., None]
        self._is_point = np.array([goal.is_point for goal in goals], float)[:, None]
        self._weights = np.array([np.broadcast_to(goal.weight, 3) for goal in goals])
        # A contact's margin is the sum of its two geoms' margins.
        model.geom_margin[:] = _GAP * self._size / 2
        model.pair_margin[:] = _GAP * self._size
        data.qpos = np.r_[root, robot.rest]
        self._place()
        self._always_near = {tuple(pair) for pair in data.contact.geom.tolist()}
        data.qpos[self._angles] = np.clip(self._stance, self._low, self._high)

    def reach(self, targets: np.ndarray, fps: float, iterations: int) -> float:
        """Moves toward the targets, and returns the cost that is left. With an `fps` of 0, speeds don't count."""
        qpos = self.qpos
        before = qpos[self._angles]
        furthest = _TOP_SPEED / fps if fps else np.inf
        low, high = np.maximum(self._low, before - furthest), np.minimum(self._high, before + furthest)
        pulls = np.array([_POSTURE, _STEADINESS * fps])[:, None] ** 2
        diagonal = np.r_[np.zeros(6), np.full(len(before), pulls.sum())]

        def linearised() -> tuple[float, np.ndarray, np.ndarray]:
            self._place()
            jacobian, errors = self._linearised(targets)
            offsets = np.array([self._stance, before]) - qpos[self._angles]
            descent = jacobian.T @ errors + np.r_[np.zeros(6), np.sum(pulls * offsets, axis=0)]
            return errors @ errors + np.sum(pulls * offsets**2), jacobian.T @ jacobian, descent

        cost, hessian, descent = linearised()
        damping = _DAMPING
        velocity = np.zeros(self._model.nv)
        for _ in range(iterations):
            start = qpos.copy()
            angles = qpos[self._angles]
            step = _bounded(hessian + np.diag(diagonal + damping), descent, low - angles, high - angles)
            longest = np.abs(step).max()
            velocity[self._dofs] = step
            mujoco.mj_integratePos(self._model, qpos, velocity, _LONGEST_STEP / max(longest, _LONGEST_STEP))
            if longest < _CONVERGED:
                break
            if (after := linearised())[0] < cost:
                cost, hessian, descent = after
                damping = max(damping / 2, _DAMPING)
            else:
                qpos[:] = start
                damping *= _BACKING_OFF
        return cost

    def unwind(self, targets: np.ndarray, limb: list[int]) -> None:
        """Solves again from the stance for a limb that is at a limit, and keeps the result if it is much better.

        Two sets of angles give each pose of a shoulder. An arm that was raised in one may not come down in it.
        """
        joints = [joint for joint in limb if self._low[joint] < self._high[joint]]
        angles = self.qpos[self._angles[joints]]
        if np.minimum(angles - self._low[joints], self._high[joints] - angles).min() > _CONVERGED:
            return
        wound = self.qpos.copy()
        cost = self.reach(targets, 0.0, 0)
        self.qpos[self._angles[joints]] = np.clip(self._stance, self._low, self._high)[joints]
        if cost < _WORTH_UNWINDING or self.reach(targets, 0.0, 2 * _ITERATIONS) > cost - _WORTH_UNWINDING:
            self.qpos[:] = wound

    def _place(self) -> None:
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_collision):
            stage(self._model, self._data)

    def _linearised(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weighted Jacobian and errors of the goals, and of any parts that are too near each other."""
        data = self._data
        # `cdof` has each degree of freedom's angular and linear motion, at the robot's centre of mass.
        angular, linear = np.hsplit(data.cdof[self._dofs], 2)
        centre = data.subtree_com[1]
        reached = (data.xmat[self._bodies].reshape(-1, 3, 3) @ self._locals)[..., 0]
        reached += self._is_point * data.xpos[self._bodies]
        rates = np.cross(angular, (reached - self._is_point * centre)[:, None]) + self._is_point[..., None] * linear
        rates *= self._moved_by[self._bodies, :, None] * self._weights[:, None]
        rows = [rates.swapaxes(1, 2).reshape(-1, len(linear))]
        errors = [(self._weights * (targets - reached)).reshape(-1)]
        weight = _SEPARATION / self._size
        for index, pair in enumerate(data.contact.geom.tolist()):
            if tuple(pair) not in self._always_near:
                contact = data.contact[index]
                first, second = self._moved_by[self._model.geom_bodyid[pair]].astype(float)
                parting = (np.cross(angular, contact.pos - centre) + linear) @ contact.frame[:3]
                rows.append(weight * (parting * (second - first))[None])
                errors.append(weight * np.array([_GAP * self._size - contact.dist]))
        return np.concatenate(rows), np.concatenate(errors)


def _bounded(hessian: np.ndarray, descent: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Returns Newton's step. A joint that would pass its bound is held there, and the rest are solved for again."""
    step = np.linalg.solve(hessian, descent)
    held = np.zeros(len(step), bool)
    while (outside := (step[6:] < low) | (step[6:] > high)).any():
        step[6:] = np.clip(step[6:], low, high)
        held[6:] |= outside
        free = hessian[~held]
        step[~held] = np.linalg.solve(free[:, ~held], descent[~held] - free[:, held] @ step[held])
    return step
