"""Trains a humanoid to walk from target to target, upright and with swinging arms."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("walk")
    gait = {"posture": 0.0, "upright_posture": 1.5, "arm_swing": 1.0, "stride": 2.5}
    config.task.rewards.update(gait)
    mark_as_tuned(config, *(f"task.rewards.{name}" for name in gait))
    use_soap(config)
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 80_000_000
    return config
