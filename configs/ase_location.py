"""Trains a policy to go to targets by choosing the skills of a frozen ASE controller."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("location", controller="pretrained:ase")
    config.agent.update(initial_std=0.5, entropy_weight=0.0)
    config.control.repeat = 5
    config.sizes.cpu.total_steps = 4_000_000
    return config
