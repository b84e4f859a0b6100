"""Trains a humanoid to go to targets in the style of motion clips (AMP).

For example:

    dohyo --config=amp_location --config.task.motion=walk.bvh
"""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("location", agent="amp")
    config.sizes.cpu.total_steps = 8_000_000
    return config
