"""One humanoid learns to go from target to target, in the style of the clips in `task.motion`."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("location", agent="amp")
    config.sizes.cpu.total_steps = 8_000_000
    return config
