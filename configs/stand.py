"""Trains a humanoid to stand. This is the quickest check of an installation."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("stand")
    use_soap(config)
    config.sizes.cpu.total_steps = 2_000_000
    config.sizes.accelerator.total_steps = 20_000_000
    return config
