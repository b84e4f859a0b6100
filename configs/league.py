"""The default recipe as a league: exploiters take turns with the main agent, and join its pool when they beat it."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("sumo")
    config.sizes.cpu.total_steps = 8_500_000
    config.sizes.accelerator.total_steps = 250_000_000
    config.stages = [
        {"share": 0.29, "task": {"name": "walk"}},
        {"share": 0.71, "anneal": ["alive", "approach"], "anneal_share": 0.3},
    ]
    config.league.sampler = "pfsp"
    config.league.exploiters.share = 0.25
    config.evaluation.opponent = "pusher"
    return config
