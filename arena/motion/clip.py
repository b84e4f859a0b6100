"""A motion clip of the whole body, and the file that holds one or more clips."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from arena.bodies.body import HumanoidSpec, Lengths
from arena.bodies.robot_skeleton import AnySkeleton, skeleton_of
from arena.bodies.robots import RobotSettings
from arena.utils import archives, frames
from arena.utils.errors import DohyoError

FORMAT = 2
"""Format 2 adds robots. A clip of the built-in body is written in format 1, which every release reads."""
MAX_BYTES = 2**31
MAX_FRAMES = 1_000_000
RATES = (1.0, 10_000.0)
"""The lowest and the highest frame rate that a clip may have, in frames per second."""
AXES = HumanoidSpec().axes
JOINTS = [axis.name for axis in AXES]


@dataclasses.dataclass(frozen=True)
class Clip:
    name: str
    fps: float
    qpos: Float[np.ndarray, "frames nq"]
    """For each frame, the root's position and orientation, followed by the angle of each of `joint_names`."""
    lengths: Lengths
    """The build of the built-in body. It has no meaning in a robot's clip."""
    loop: bool = False
    """Whether the last frame repeats the pose of the first, possibly at another place on the floor."""
    weight: float = 1.0
    """How often the clip is drawn, relative to the other clips of a data set."""
    robot: RobotSettings | None = None
    """The robot that the clip is for, or None for the built-in body."""

    @property
    def seconds(self) -> float:
        return (len(self.qpos) - 1) / self.fps

    @property
    def skeleton(self) -> AnySkeleton:
        return skeleton_of(HumanoidSpec(lengths=self.lengths), self.robot)

    @property
    def joint_names(self) -> list[str]:
        return _joint_names(self.robot)

    def columns(self, joint_names: Sequence[str]) -> np.ndarray:
        """Returns the columns of `qpos` that hold the root and those joints."""
        own = self.joint_names
        if missing := [name for name in joint_names if name not in own]:
            raise DohyoError(f"The clip {self.name!r} was made for another body, which has no joint {missing[0]!r}.")
        return np.r_[:7, [7 + own.index(name) for name in joint_names]]

    def moving(self, qpos: np.ndarray) -> "Clip":
        """Returns the clip with other frames.

        The sign of each quaternion is chosen to be near the previous one, so that frames can be interpolated.
        """
        turns = frames.direction(qpos[:, 3:7])
        qpos = np.array(qpos, float)
        flips = np.where(np.sum(turns[1:] * turns[:-1], axis=1) < 0, -1, 1)
        qpos[:, 3:7] = turns * np.cumprod(np.r_[1, flips])[:, None]
        return dataclasses.replace(self, qpos=qpos)


def encode(clips: Sequence[Clip]) -> bytes:
    first = clips[0]
    listed = [{"name": c.name, "frames": len(c.qpos), "loop": c.loop, "weight": c.weight} for c in clips]
    header = {"kind": "clip", "format": 2 if first.robot else 1, "lengths": first.lengths.to_dict(), "clips": listed}
    skeleton = first.skeleton
    qpos = np.concatenate([clip.qpos for clip in clips])
    names = first.joint_names
    if first.robot:  # The file has the order of the model's `qpos`, which may not be that of its actuators.
        names = [names[index] for index in np.argsort(first.robot.robot_model().angle_columns)]
    arrays = {
        "fps": np.squeeze([clip.fps for clip in clips]),
        "qpos": qpos[:, first.columns(names)],
        "joint_names": names,
        "body_names": skeleton.names,
        "body_pos": skeleton.pose(qpos.astype(np.float32)).positions,
    }
    if first.robot:
        arrays["robot"] = np.bytes_(json.dumps(first.robot.to_dict()))
    return archives.encode(header, arrays)


def read(path: Path) -> list[Clip]:
    with archives.explaining_damage(path, "clip"):
        header, arrays = archives.read(path, "clip", FORMAT, MAX_BYTES)
        robot = RobotSettings.parse(json.loads(arrays["robot"].item())) if "robot" in arrays else None
        names = _joint_names(robot)
        qpos = arrays["qpos"]
        rates = arrays["fps"].reshape(-1)
        counts = [each["frames"] for each in header["clips"]]
        if qpos.shape != (sum(counts), 7 + len(names)) or min(counts) < 2 or not np.isfinite(qpos).all():
            raise ValueError("its frames are too few, aren't finite or don't fit the body")
        if not all(RATES[0] <= fps <= RATES[1] for fps in rates):
            raise ValueError(f"its fps is {arrays['fps']}")
        if robot:
            qpos = qpos[:, np.r_[:7, [7 + arrays["joint_names"].tolist().index(name) for name in names]]]
        lengths = Lengths.parse(header["lengths"])
        pieces = np.split(qpos, np.cumsum(counts)[:-1])
        return [
            Clip(str(each["name"]), float(fps), rows, lengths, bool(each["loop"]), float(each["weight"]), robot)
            for each, fps, rows in zip(header["clips"], rates, pieces, strict=True)
        ]


def for_body(clip: Clip, robot: RobotSettings | None) -> Clip:
    """Returns the clip for a robot with the same joints, in any order. None stands for the built-in body."""
    names = _joint_names(robot)
    if sorted(names) != sorted(clip.joint_names) or (robot is None) != (clip.robot is None):
        made_for, wanted = (f"the robot {each.mjcf}" if each else "Dohyo's own body" for each in (clip.robot, robot))
        odd = sorted(set(names) ^ set(clip.joint_names))
        raise DohyoError(
            f"The clip {clip.name!r} was made for {made_for}, and not for {wanted}."
            + (f" Only one of them has the joint {odd[0]!r}." if odd else "")
            + " Name the body that it was made for in task.robot.mjcf, or import its source again for this one."
        )
    return dataclasses.replace(clip, qpos=clip.qpos[:, clip.columns(names)], robot=robot)


def _joint_names(robot: RobotSettings | None) -> list[str]:
    return [joint.name for joint in robot.robot_model().joints] if robot else JOINTS
