"""One humanoid learns to walk from target to target."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("walk")
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 80_000_000
    return config
