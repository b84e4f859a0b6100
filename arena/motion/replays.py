"""Extracts one player's motion from a replay, as a clip."""

from pathlib import Path

import mujoco
import numpy as np

from arena.bodies.body import HumanoidSpec
from arena.motion.clip import JOINTS, RATES, Clip
from arena.utils import archives
from arena.utils.errors import DohyoError


def read(path: Path, episode: int, player: int) -> Clip:
    with archives.explaining_damage(path, "replay"):
        header, arrays = archives.read(path, "replay", archives.REPLAY_FORMAT, archives.REPLAY_BYTES)
        body = HumanoidSpec.parse(header["task"]["body"])
        model = mujoco.MjModel.from_xml_string(str(arrays["mjcf"]))
        rows = arrays["qpos"][arrays["episode"] == episode]
        players = model.nu // len(body.axes)
        if len(rows) < 2 or player >= players:
            raise DohyoError(
                f"{path} has episodes up to {arrays['episode'].max()} and players up to {players - 1}, and no motion"
                f" of player {player} in episode {episode}."
            )
        start = model.joint(f"{player}/root").qposadr[0]
        fps = 1 / max(float(arrays["dt"]), 1e-9)
        if not np.isfinite(rows).all() or not RATES[0] <= fps <= RATES[1]:
            raise ValueError("its frames aren't finite, or its dt is impossible")
        qpos = np.zeros((len(rows), 7 + len(JOINTS)))
        columns = [7 + JOINTS.index(axis.name) for axis in body.axes]
        qpos[:, np.r_[:7, columns]] = rows[:, start : start + 7 + len(columns)]
    return Clip(path.name, fps, qpos, body.lengths).moving(qpos)
