"""The default recipe as a league: exploiters take turns with the main agent, and join its pool when they beat it."""

from ml_collections import ConfigDict

from selfplay import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("arena")
    config.league.sampler = "pfsp"
    config.league.exploiters.share = 0.25
    return config
