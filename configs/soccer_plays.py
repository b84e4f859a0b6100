"""Trains soccer tactics: the policy picks commands that the shipped striker carries out."""

from ml_collections import ConfigDict

from selfplay import default_config
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("soccer", controller="pretrained:strike")
    config.control.table = "plays"
    config.task.physics.max_contacts = 12  # The striker was trained with as many.
    mark_as_tuned(config, "task.physics.max_contacts")
    config.agent.attention = 32
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 400_000_000
    config.league.self_play_share = 0.75
    config.evaluation.opponent = "still"
    return config
