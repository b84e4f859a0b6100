"""Trains a humanoid to stand, by advantage-weighted regression (AWR)."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("stand", agent="awr")
    config.sizes.cpu.total_steps = 2_000_000
    config.sizes.accelerator.total_steps = 20_000_000
    return config
