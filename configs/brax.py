"""Trains an environment of Brax or MuJoCo Playground with Dohyo's PPO.

For example:

    dohyo --config=brax --config.task.env=ant
    dohyo --config=brax --config.task.name=playground --config.task.env=CartpoleBalance
"""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("brax")
    config.sizes.cpu.num_envs, config.sizes.cpu.total_steps = 128, 2_000_000
    config.sizes.accelerator.total_steps = 50_000_000
    # Dohyo's defaults suit position servos. These environments have torque motors and shorter time steps.
    config.agent.initial_std, config.agent.epochs = 0.6, 4
    config.agent.discount, config.agent.gae_lambda = 0.99, 0.95
    return config
