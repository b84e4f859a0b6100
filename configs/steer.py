"""Trains the shipped walker to follow commands, as a controller for other policies."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("steer")
    use_soap(config)
    config.init_from = "pretrained:walk-v1"
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 80_000_000
    return config
