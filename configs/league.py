"""Trains `arena` with exploiters, which join the pool when they beat the main agent."""

from ml_collections import ConfigDict

from selfplay import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("arena")
    config.league.sampler = "pfsp"
    config.league.exploiters.share = 0.25
    return config
