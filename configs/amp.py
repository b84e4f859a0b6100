"""Trains a humanoid to move in the style of motion clips (AMP).

For example:

    dohyo --config=amp --config.task.motion=walk.bvh
"""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("amp", agent="amp")
    config.sizes.cpu.total_steps = 8_000_000
    return config
