"""Trains a controller with a space of skills from motion clips (ASE).

For example:

    dohyo --config=ase --config.task.motion=gaits.yaml
"""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("ase", agent="ase")
    config.sizes.cpu.total_steps = 12_000_000
    return config
