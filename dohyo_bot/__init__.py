"""Plays Dohyo's exported policies in plain MuJoCo, with NumPy and onnxruntime. It never imports JAX."""

from dohyo_bot.bot import Bot
from dohyo_bot.bouts import play_bouts
from dohyo_bot.export import Export

__all__ = ["Bot", "Export", "play_bouts"]
