"""Plays Dohyo's exported policies in plain MuJoCo, with NumPy and onnxruntime. It never imports JAX."""

from dohyo_bot.bot import Bot
from dohyo_bot.bouts import play_bouts
from dohyo_bot.export import Export
from dohyo_bot.robot_bot import RobotBot
from dohyo_bot.robot_policy import RobotPolicy
from dohyo_bot.sim2sim import play_episodes

__all__ = ["Bot", "Export", "RobotBot", "RobotPolicy", "play_bouts", "play_episodes"]
