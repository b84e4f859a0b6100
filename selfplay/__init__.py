"""Trains agents in tasks and evaluates them: self-play, matches, reports and the command line."""

from agents import AGENTS as _AGENTS
from selfplay.config.recipe_files import shipped_config
from selfplay.config.recipes import default_config
from selfplay.config.tuning import use_soap
from selfplay.evaluation.episodes import play
from selfplay.evaluation.tournament import tournament
from selfplay.league.samplers import SAMPLERS
from selfplay.run.loop import train
from selfplay.store.players import load_player
from selfplay.store.saving import save_policy
from selfplay.training.getup_ppo import GetupPPO as _GetupPPO
from selfplay.training.soccer_ppo import SoccerPPO as _SoccerPPO
from selfplay.training.trainer import Trainer
from selfplay.utils.devices import split_cores

_AGENTS["getup_ppo"] = _GetupPPO
_AGENTS["soccer_ppo"] = _SoccerPPO

__all__ = [
    "SAMPLERS",
    "Trainer",
    "default_config",
    "load_player",
    "play",
    "save_policy",
    "shipped_config",
    "split_cores",
    "tournament",
    "train",
    "use_soap",
]
