"""Trains a policy to go to targets by choosing among the gaits of the shipped skill prior."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("location", controller="pretrained:skills")
    config.control.update(repeat=5, skills=("guard", "walk", "run", "mirrored-guard", "mirrored-walk", "mirrored-run"))
    config.task.target_speed = 3.0  # This only sets the reward, which would otherwise pay no more for a run.
    config.agent.learning_rate = 2e-3
    config.sizes.cpu.total_steps = 2_000_000
    return config
