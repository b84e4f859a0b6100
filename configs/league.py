"""Trains `arena` with exploiters, which train against the main agent and then join its pool."""

from ml_collections import ConfigDict

from selfplay import shipped_config
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = shipped_config("arena")
    config.league.sampler = "pfsp"
    # Without the last two settings, a turn is too short for an exploiter to win, and its steps are thrown away.
    config.league.exploiters.update(share=0.25, always_join=True, victim_learns=True)
    mark_as_tuned(config, "league.exploiters.always_join", "league.exploiters.victim_learns")
    return config
