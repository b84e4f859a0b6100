"""One of Brax's environments under Dohyo's PPO: `--config=brax --config.task.env=ant`.

For MuJoCo Playground's, add `--config.task.name=playground`.
"""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("brax")
    config.sizes.cpu.num_envs, config.sizes.cpu.total_steps = 128, 2_000_000
    config.sizes.accelerator.total_steps = 50_000_000
    # The defaults suit servos that start in a stance. These environments have motors, and finer time steps.
    config.agent.initial_std, config.agent.epochs = 0.6, 4
    config.agent.discount, config.agent.gae_lambda = 0.99, 0.95
    return config
