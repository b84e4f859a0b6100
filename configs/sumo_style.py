"""Trains sumo in the style of motion clips, starting from the shipped walker.

For example:

    dohyo --config=sumo_style --config.agent.motion=walk.bvh
"""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    config = default_config("sumo", agent="amp")
    config.init_from = "pretrained:walk-v1"
    config.agent.update(motion="generated:walk", task_weight=1.0, discount=0.985, learning_rate=8e-4)
    config.task.rewards.update(posture=0.0)  # This term would hold the body in the wrestler's crouch.
    config.sizes.cpu.total_steps = 5_000_000
    config.sizes.accelerator.total_steps = 175_000_000
    config.stages = [{"anneal": ["alive", "approach"], "anneal_share": 0.3}]
    config.evaluation.opponent = "pusher"
    return config
