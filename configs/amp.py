"""One humanoid learns to move in the style of some clips: `--config=amp --config.task.motion=walk.bvh`."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("amp", agent="amp")
    config.sizes.cpu.total_steps = 8_000_000
    return config
