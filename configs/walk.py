"""Trains a humanoid to walk from target to target."""

from ml_collections import ConfigDict

from selfplay import default_config
from selfplay.config.tuning import use_soap


def get_config() -> ConfigDict:
    config = default_config("walk")
    use_soap(config)
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 80_000_000
    return config
