"""Trains a sumo wrestler from scratch: first to walk, then to wrestle by self-play."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("sumo")
    use_soap(config, learning_rate=3e-3, entropy_weight=0.004)
    config.sizes.cpu.total_steps = 5_400_000
    config.sizes.accelerator.total_steps = 250_000_000
    config.stages = [
        {"share": 0.2, "task": {"name": "walk"}},
        # If the rewards for staying up and for approaching never fade, the wrestlers settle into a hug.
        {"share": 0.8, "anneal": ["alive", "approach"], "anneal_share": 0.1},
    ]
    mark_as_tuned(config, "stages.-2.share", "stages.-1.share", "stages.-1.anneal_share")
    config.evaluation.opponent = "pusher"
    return config
