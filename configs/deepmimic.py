"""Trains a humanoid to track a motion clip, with DeepMimic's reward.

For example:

    dohyo --config=deepmimic --config.task.motion=walk.bvh
"""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("deepmimic")
    use_soap(config, initial_std=0.1, entropy_weight=0.0, discount=0.97)
    config.sizes.cpu.total_steps = 4_000_000
    return config
