"""Trains a runner against a blocker, each starting from the shipped walker."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("you_shall_not_pass")
    config.init_from = "pretrained:walk-v1"
    # On the open field, the runner learns to run around the blocker, who then hardly ever wins.
    config.task.endings = ["finish", "runners_down", "off_lane", "clock"]
    mark_as_tuned(config, "task.endings")
    use_soap(config, learning_rate=2e-3, entropy_weight=0.004)
    config.sizes.cpu.total_steps = 6_000_000
    config.stages = [{"anneal": ["alive", "approach"], "anneal_share": 0.3}]
    config.evaluation.opponent = "pusher"
    return config
