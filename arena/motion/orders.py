"""Works out the order of a recording's joints and of its quaternions' entries, on which the formats disagree.

Each possible reading is played on the robot. One is taken only if it is clearly better than all that differ from it.
"""

import itertools
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena.bodies import anatomy
from arena.bodies.body import Lengths
from arena.bodies.robot_model import RobotModel
from arena.bodies.robots import RobotSettings
from arena.motion import edits
from arena.motion.clip import Clip
from arena.motion.robot_files import Recording
from arena.utils import frames
from arena.utils.errors import DohyoError

_QUATERNIONS = {"wxyz": [3, 4, 5, 6], "xyzw": [6, 3, 4, 5]}
_SAMPLES = 200  # frames on which a reading is judged
_PAST_LIMIT = 0.2  # radians past a joint's limit, beyond which an angle can't be meant for that joint
_STRAY_SHARE = 0.1  # the share of frames in which a joint may be that far past its limit
_MOST_MISMATCH = 0.02  # metres between the file's bodies and the robot's, on average
_OFF_THE_FLOOR = 0.15  # in heights of the robot's centre of mass
_ASK = "Say which with --{0}={1}, or with `{2}` in a data set."
_log = logging.getLogger("dohyo")


class _Reading(NamedTuple):
    quaternion: str
    joint_order: str
    clip: Clip


def to_clip(
    path: Path, recording: Recording, robot: RobotSettings, quaternion: str | None, joint_order: tuple[str, ...]
) -> tuple[Clip, dict[str, Any]]:
    """Returns the clip, and the orders in which the recording was read. An order that is given is not questioned."""
    robot_model = robot.robot_model()
    _check_columns(path, recording.rows, robot)
    orders = _joint_orders(path, robot_model, joint_order or recording.joint_names)
    quaternion = quaternion or recording.quaternion
    readings = [
        _Reading(kind, order, _read(path, recording, robot, kind, columns))
        for kind, (order, columns) in itertools.product([quaternion] if quaternion else _QUATERNIONS, orders.items())
    ]
    if recording.body_positions is None:
        chosen = _by_plausibility(path, _within_limits(path, readings), recording.usual_quaternion)
    else:
        chosen = _by_kinematics(path, readings, recording.body_positions)
    _log.info(
        "%s is read at %g frames a second, with its quaternions as %s and its joints %s.",
        *(path.name, recording.fps, chosen.quaternion, chosen.joint_order),
    )
    _warn_off_the_floor(path, chosen.clip)
    return edits.within_limits(chosen.clip), {"quaternion": chosen.quaternion, "joint_order": chosen.joint_order}


def _check_columns(path: Path, rows: np.ndarray, robot: RobotSettings) -> None:
    joints = len(robot.robot_model().joints)
    if rows.shape[1] != 7 + joints or len(rows) < 2:
        raise DohyoError(
            f"{path} has {len(rows):,} frames of {rows.shape[1]} numbers. A motion for {robot.mjcf} has at least 2"
            f" frames of {7 + joints}: the root's position, its quaternion, and {joints} angles. Is it another robot's?"
            " If not, delete any column of times, and convert Euler angles to a quaternion."
        )
    if (is_odd := np.abs(frames.length(rows[:, 3:7]) - 1) > 0.05).any():
        raise DohyoError(f"{path}: in frame {is_odd.argmax() + 1}, the 4th to 7th numbers are not a unit quaternion.")
    if (height := np.median(rows[:, 2])) > 10 * robot.robot_model().centre[2]:
        raise DohyoError(f"{path} has the root at a height of {height:g}. Its positions must be in metres.")
    # The limits can't show this for a robot whose joints have none. Only a few of its joints can be wheels.
    if np.mean(np.abs(rows[:, 7:]).max(axis=0) > 2 * np.pi) > 1 / 3:
        raise DohyoError(f"{path} has angles of up to {np.abs(rows[:, 7:]).max():.0f}. Its angles must be in radians.")


def _warn_off_the_floor(path: Path, clip: Clip) -> None:
    """A robot's motion keeps its heights, so it can't be followed if it is never on the floor or is mostly below it."""
    assert clip.robot is not None
    lowest = clip.skeleton.clearance(clip.skeleton.pose(clip.qpos[_sampled(len(clip.qpos))])).min(axis=1)
    gap = max(lowest.min(), -np.median(lowest))
    if gap > _OFF_THE_FLOOR * clip.robot.robot_model().centre[2]:
        _log.warning(
            "In %s, the robot is %.0f cm %s the floor. Is it another robot's motion, or is its Z axis not up?",
            *(path.name, 100 * gap, "above" if lowest.min() > 0 else "below"),
        )


def _joint_orders(path: Path, robot_model: RobotModel, given: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Returns, for each order that is possible, the recording's column for each of the robot's joints."""
    depths = [len(anatomy.joints_above(robot_model, dof)) for dof in robot_model.speed_columns]
    known = {
        "depth-first": np.argsort(np.argsort(robot_model.angle_columns)),
        "breadth-first": np.argsort(np.lexsort([robot_model.angle_columns, depths])),
    }
    if not given:
        return known
    if len(given) == 1 and given[0] in known:
        return {given[0]: known[given[0]]}
    names = [joint.name for joint in robot_model.joints]
    if sorted(given) != sorted(names):
        raise DohyoError(
            f"The joints that are named for {path} ({', '.join(given)[:200]}) are not the robot's. --joint-order takes"
            f" depth-first, breadth-first, or each of these once: {', '.join(names)}."
        )
    return {"by name": np.array([given.index(name) for name in names])}


def _read(path: Path, recording: Recording, robot: RobotSettings, quaternion: str, columns: np.ndarray) -> Clip:
    qpos = recording.rows[:, np.r_[:3, _QUATERNIONS[quaternion], 7 + columns]]
    if (turn := robot.robot_model().turn) is not None:
        qpos[:, 3:7] = frames.compose(qpos[:, 3:7], frames.inverse(np.tile(turn, (len(qpos), 1))))
    return Clip(path.name, recording.fps, qpos, Lengths(), robot=robot).moving(qpos)


def _within_limits(path: Path, readings: list[_Reading]) -> list[_Reading]:
    """Keeps the first order of joints whose angles suit their limits. The formats prescribe the first."""

    def strays(reading: _Reading) -> np.ndarray:
        return np.mean(np.abs(reading.clip.qpos - edits.within_limits(reading.clip).qpos) > _PAST_LIMIT, axis=0)[7:]

    for reading in readings:
        if strays(reading).max() <= _STRAY_SHARE:
            return [each for each in readings if each.joint_order == reading.joint_order]
    if len({each.joint_order for each in readings}) == 1 and np.abs(readings[0].clip.qpos[:, 7:]).max() < 2 * np.pi:
        _log.warning("%s has angles far past the robot's limits. They are clipped.", path.name)
        return readings
    joint = readings[0].clip.skeleton.joints[strays(readings[0]).argmax()]
    raise DohyoError(
        f"{path} has {joint.name} far outside its range of {joint.low:.2f} to {joint.high:.2f}. Its angles must be in"
        " radians. If they are, it is another robot's motion, or its joints are in another order. "
        + _ASK.format("joint-order", "NAME,…", "joint_order")
    )


def _by_plausibility(path: Path, readings: list[_Reading], usual: str) -> _Reading:
    scores = [_oddness(each.clip) for each in readings]
    best, *others = (readings[index] for index in np.argsort(scores))
    if not others or max(scores) > 1.5 * min(scores) + 0.02:
        return best
    if not np.allclose(edits.centre(best.clip).qpos, edits.centre(others[0].clip).qpos, atol=1e-3):
        doubt = f"The motion in {path} doesn't show whether its quaternions are xyzw or wxyz."
        ask = _ASK.format("quaternion", "xyzw or wxyz", "quaternion")
        if not usual:
            raise DohyoError(f"{doubt} Unitree's are xyzw. {ask}")
        _log.warning("%s They are taken to be %s, as its format prescribes. %s", doubt, usual, ask)
    return next(each for each in readings if each.quaternion == (usual or "xyzw"))


def _oddness(clip: Clip) -> float:
    """Grows as the body is tilted, is off the floor, slides on its lowest part, and travels backward."""
    skeleton = clip.skeleton
    rows = _sampled(len(clip.qpos) - 1)
    now, later = (skeleton.pose(clip.qpos[each]) for each in (rows, rows + 1))
    clearance = skeleton.clearance(now)
    velocities = (later.positions - now.positions)[..., :2] * clip.fps
    sliding = frames.length(velocities[np.arange(len(rows)), clearance.argmin(axis=1)])
    backward = np.maximum(-np.sum(velocities[:, 0] * frames.heading(now.orientations[:, 0]), axis=1), 0)
    tilt = 1 - frames.up_in_body(now.orientations[:, 0])[:, 2]
    return float(np.mean(0.2 * tilt + 3 * np.abs(clearance.min(axis=1)) + 0.3 * sliding + 0.15 * backward))


def _by_kinematics(path: Path, readings: list[_Reading], positions: np.ndarray) -> _Reading:
    """Compares where each reading puts the robot's bodies with where the file has them, in any order."""
    rows = _sampled(len(positions))

    def mismatch(reading: _Reading) -> float:
        ours = reading.clip.skeleton.pose(reading.clip.qpos[rows]).positions
        gaps = frames.length(ours[:, :, None] - positions[rows, None]).mean(axis=0)
        return min(gaps.min(axis=0).mean(), gaps.min(axis=1).mean())  # Either model may have some extra bodies.

    (least, best), *others = sorted(((mismatch(each), each) for each in readings), key=lambda pair: pair[0])
    if least > _MOST_MISMATCH and len({each.joint_order for each in readings}) == 1:
        _log.warning("%s has its bodies %.0f cm from the robot's. Is it another robot's?", path.name, 100 * least)
    elif least > _MOST_MISMATCH:
        raise DohyoError(
            f"The bodies in {path} are {100 * least:.0f} cm from where its angles put the robot's. It is another"
            " robot's motion, or its joints are in an order that Dohyo doesn't know. "
            + _ASK.format("joint-order", "NAME,…", "joint_order")
        )
    for gap, other in others:
        if gap < 1.5 * least + 1e-4 and not np.allclose(other.clip.qpos, best.clip.qpos, atol=1e-3):
            option = "quaternion" if other.joint_order == best.joint_order else "joint_order"
            one, another = getattr(best, option), getattr(other, option)
            ask = _ASK.format(option.replace("_", "-"), one, option)
            raise DohyoError(f"The motion in {path} fits the robot both as {one} and as {another}. {ask}")
    return best


def _sampled(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _SAMPLES)).astype(int)
