"""Trains a skill prior: one controller that performs any of your clips on command, turns, and gets up.

For example:

    dohyo --config=skills --config.task.motion=my_clips.yaml
"""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("skills", agent="bc_ppo")
    config.task.randomise.update(push=(0.0, 0.6))
    use_soap(config, initial_std=0.15, learning_rate=1.2e-3, entropy_weight=0.005, discount=0.96)
    config.sizes.cpu.update(num_envs=512, total_steps=24_000_000)
    config.sizes.cpu.agent = {"hidden": (256, 128), "minibatch_size": 2048}
    return config
