"""Trains a runner against a blocker, each starting from the shipped walker."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("you_shall_not_pass")
    config.init_from = "pretrained:walk-v1"
    config.sizes.cpu.total_steps = 6_000_000
    config.stages = [{"anneal": ["alive", "approach"], "anneal_share": 0.3}]
    config.evaluation.opponent = "pusher"
    return config
