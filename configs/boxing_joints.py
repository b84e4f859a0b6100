"""Trains a boxer that moves its own joints, as `arena` trains a wrestler. It is the baseline of `boxing`."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("boxing")
    config.task.rewards.update(result=5.0, alive=0.1)
    use_soap(config, learning_rate=3e-3, entropy_weight=0.004)
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 200_000_000
    config.stages = [{"share": 0.25, "task": {"name": "walk"}}, {"share": 0.75, "anneal": ["alive"]}]
    config.evaluation.opponent = "still"
    return config
