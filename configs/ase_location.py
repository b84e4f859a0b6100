"""A policy learns to go from target to target by choosing latents for a frozen controller."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("location", controller="pretrained:ase")
    config.agent.update(initial_std=0.5, entropy_weight=0.0)
    config.control.repeat = 5
    config.sizes.cpu.total_steps = 4_000_000
    return config
