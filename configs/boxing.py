"""Trains a boxer by self-play. It chooses among the boxing moves of the shipped skill prior."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap

_STEPS = ("guard", "advance", "retreat", "step-left", "step-right")
_PUNCHES = ("jab", "step-jab", "cross", "hook", "body-shot")
_DODGES = ("slip-left", "slip-right", "duck")


def get_config() -> ConfigDict:
    config = default_config("boxing", controller="pretrained:skills")
    config.control.update(repeat=4, skills=_STEPS + _PUNCHES + _DODGES)
    config.task.rewards.update(result=5.0)
    use_soap(config, learning_rate=1e-3, entropy_weight=0.025, discount=0.95)
    config.sizes.cpu.agent.epochs = 3
    config.sizes.cpu.total_steps = 8_000_000
    config.sizes.accelerator.total_steps = 200_000_000
    config.evaluation.opponent = "still"
    return config
