"""Trains a runner to race past its opponent to a line, starting from the shipped walker."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("run_to_goal")
    use_soap(config)
    config.init_from = "pretrained:walk-v1"
    config.sizes.cpu.total_steps = 5_000_000
    config.stages = [{"anneal": ["alive", "approach"], "anneal_share": 0.3}]
    config.league.delta = 0.0  # The learner keeps meeting early snapshots, which don't give way.
    config.evaluation.opponent = "still"
    return config
