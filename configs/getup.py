"""Trains a humanoid to get up from the floor."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("getup")
    # From these starts the body learns to keep its balance before it can reach its feet.
    config.task.starts.falling = 0.5
    use_soap(config, learning_rate=3e-3, entropy_weight=0.004, initial_std=0.5)
    config.sizes.cpu.total_steps = 5_000_000
    config.sizes.accelerator.total_steps = 80_000_000
    return config
