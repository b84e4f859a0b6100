"""Agents put in arenas: training, opponents, matches and the command line."""

from selfplay.episodes import play
from selfplay.judging.tournament import tournament
from selfplay.league.samplers import SAMPLERS
from selfplay.players import load_player
from selfplay.recipe_files import shipped_config
from selfplay.recipes import default_config
from selfplay.run.loop import train
from selfplay.trainer import Trainer

__all__ = ["SAMPLERS", "Trainer", "default_config", "load_player", "play", "shipped_config", "tournament", "train"]
