"""From scratch to a sumo champion: learn to walk, then wrestle yourself and your past selves."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("sumo")
    config.sizes.cpu.total_steps = 8_500_000
    config.sizes.accelerator.total_steps = 250_000_000
    config.stages = [
        {"share": 0.29, "task": {"name": "walk"}},
        # Paid for ever for staying up and near, wrestlers settle into a hug.
        {"share": 0.71, "anneal": ["alive", "approach"], "anneal_share": 0.3},
    ]
    config.evaluation.opponent = "pusher"
    return config
