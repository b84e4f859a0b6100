"""Extracts one player's motion from a replay, as a clip."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from arena.bodies.body import HumanoidSpec
from arena.bodies.robots import RobotSettings
from arena.motion.clip import JOINTS, RATES, Clip
from arena.utils import archives
from arena.utils.errors import DohyoError


def read(path: Path, episode: int, player: int) -> Clip:
    with archives.explaining_damage(path, "replay"):
        header, arrays = archives.read(path, "replay", archives.REPLAY_FORMAT, archives.REPLAY_BYTES)
        body = HumanoidSpec.parse(header["task"].get("body", {}))
        model = mujoco.MjModel.from_xml_string(str(arrays["mjcf"]))
        rows = arrays["qpos"][arrays["episode"] == episode]
        players = len({model.actuator(index).name.partition("/")[0] for index in range(model.nu)})
        if len(rows) < 2 or player >= players:
            raise DohyoError(
                f"{path} has episodes up to {arrays['episode'].max()} and players up to {players - 1}, and no motion"
                f" of player {player} in episode {episode}."
            )
        fps = 1 / max(float(arrays["dt"]), 1e-9)
        if not np.isfinite(rows).all() or not RATES[0] <= fps <= RATES[1]:
            raise ValueError("its frames aren't finite, or its dt is impossible")
        driven = {model.joint(joint).name: model.jnt_qposadr[joint] for joint in model.actuator_trnid[:, 0]}
        columns = {name.partition("/")[2]: at for name, at in driven.items() if name.startswith(f"{player}/")}
        robot = _robot_with(set(columns), header["task"])
        names = [joint.name for joint in robot.robot_model().joints] if robot else JOINTS
        root = model.body_rootid[model.joint(f"{player}/{next(iter(columns))}").bodyid[0]]
        start = model.jnt_qposadr[model.body_jntadr[root]]
        qpos = np.zeros((len(rows), 7 + len(names)))
        qpos[:, :7] = rows[:, start : start + 7]
        qpos[:, [7 + names.index(name) for name in columns]] = rows[:, list(columns.values())]
    return Clip(path.name, fps, qpos, body.lengths, robot=robot).moving(qpos)


def _robot_with(joints: set[str], task: Mapping[str, Any]) -> RobotSettings | None:
    """Returns the task's robot that has those joints, or None for the built-in body."""
    for side in ("robot", "rival"):
        robot = RobotSettings.parse(task.get(side, {}))
        if robot.is_robot and {joint.name for joint in robot.robot_model().joints} == joints:
            return robot
    return None
