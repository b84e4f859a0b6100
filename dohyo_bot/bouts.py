"""Sumo bouts between bots, in a plain MuJoCo loop."""

import itertools
from collections.abc import Sequence

import mujoco
import numpy as np

from arena.bodies.joint_layout import JointLayout
from arena.observations.sumo import Ring
from arena.scene.players import Players
from arena.utils.errors import DohyoError
from dohyo_bot.bot import Bot, time_left
from dohyo_bot.export import Export

_RULES = {"fall", "ring_out", "clock"}


def play_bouts(
    export: Export,
    opponent: Export | None = None,
    episodes: int = 100,
    seed: int = 0,
    beta: tuple[float, float] = (1.0, 1.0),
    opening: Sequence[Sequence[float]] | np.ndarray = (),
    temperature: tuple[float | None, float | None] = (None, None),
) -> dict[str, int]:
    """The first player's wins, losses and draws, swapping sides. Without an `opponent`, the other holds its stance."""
    rings = [each for each in (export, opponent) if each and set(each.metadata["task"].get("endings", ())) == _RULES]
    if not rings:
        raise DohyoError("Bouts need a policy that was exported for sumo, with its usual endings.")
    host, random = rings[0], np.random.default_rng(seed)
    model, starts, counts = host.scene(), host.metadata["starts"], {"wins": 0, "losses": 0, "draws": 0}
    joint_layout = JointLayout.of(host.metadata["task"], (0, 1))
    for episode in range(episodes):
        side, data = episode % 2, mujoco.MjData(model)
        data.qpos, data.ctrl = starts[random.integers(len(starts))], joint_layout.ctrl(joint_layout.table("neutral"))
        bots = [Bot(export, model, side, beta[0], opening, (seed, episode, 0), temperature[0])]
        if opponent is not None:
            bots.append(Bot(opponent, model, 1 - side, beta[1], seed=(seed, episode, 1), temperature=temperature[1]))
        lost = _play(host, joint_layout, model, data, bots)
        counts["draws" if lost[0] == lost[1] else "losses" if lost[side] else "wins"] += 1
    return counts


def _play(
    host: Export, joint_layout: JointLayout, model: mujoco.MjModel, data: mujoco.MjData, bots: list[Bot]
) -> np.ndarray:
    """Whether each player has lost, once the bout is over."""
    rules, period = host.metadata["task"], 1 / host.metadata["control_rate"]
    for bot in bots:
        bot.rules = rules
    for decisions in itertools.count(1):
        sensors = np.zeros(model.nsensordata)
        for _ in range(host.metadata["action_repeat"]):
            for bot in bots:
                bot.control(data)
            mujoco.mj_step(model, data)
            sensors += data.sensordata
        players = Players.read(model, joint_layout, data.qpos, data.qvel, sensors)
        ring = Ring.of(rules, time_left(rules, period, decisions))
        if (lost := players.fallen | (ring.margin(players) < 0)).any() or ring.time_left <= 0:
            break
    return lost
