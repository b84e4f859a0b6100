"""Trains the shipped controller to chase a ball and shoot it, as a base for soccer."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("strike")
    config.init_from = "pretrained:steer"
    config.agent.gae_lambda = 0.95
    config.sizes.cpu.total_steps = 16_000_000
    config.sizes.accelerator.total_steps = 200_000_000
    return config
