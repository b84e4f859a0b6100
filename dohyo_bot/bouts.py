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
    """Returns the wins, losses and draws of `export`, which swaps sides after each bout.

    Without an `opponent`, the other player holds its stance.
    """
    rings = [each for each in (export, opponent) if each and _has_usual_rules(each)]
    if not rings:
        raise DohyoError("Bouts need a policy that was exported for sumo, with its usual endings.")
    host = rings[0]
    random = np.random.default_rng(seed)
    model = host.scene()
    starts = host.metadata["starts"]
    counts = {"wins": 0, "losses": 0, "draws": 0}
    joint_layout = JointLayout.of(host.metadata["task"], (0, 1))
    for episode in range(episodes):
        side = episode % 2
        data = mujoco.MjData(model)
        data.qpos = starts[random.integers(len(starts))]
        data.ctrl = joint_layout.ctrl(joint_layout.table("neutral"))
        bots = [Bot(export, model, side, beta[0], opening, (seed, episode, 0), temperature[0])]
        if opponent is not None:
            bots.append(Bot(opponent, model, 1 - side, beta[1], seed=(seed, episode, 1), temperature=temperature[1]))
        lost = _play(host, joint_layout, model, data, bots)
        counts["draws" if lost[0] == lost[1] else "losses" if lost[side] else "wins"] += 1
    return counts


def _play(
    host: Export, joint_layout: JointLayout, model: mujoco.MjModel, data: mujoco.MjData, bots: list[Bot]
) -> np.ndarray:
    """Plays one bout, and returns whether each player has lost."""
    rules = host.metadata["task"]
    period = 1 / host.metadata["control_rate"]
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


def _has_usual_rules(export: Export) -> bool:
    """An ending with parameters is stored as a dict, and makes the rules unusual."""
    return set(map(str, export.metadata["task"].get("endings", ()))) == _RULES
