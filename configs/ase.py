"""One humanoid learns a space of skills from the clips in `task.motion`, and becomes a controller for other tasks."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("ase", agent="ase")
    config.sizes.cpu.total_steps = 12_000_000
    return config
