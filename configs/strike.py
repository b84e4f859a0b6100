"""Trains a body that can get up to chase a ball and shoot it, as a base for soccer."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("strike")
    # A policy that can get up learns to run more easily than one that can run learns to get up.
    config.init_from = "pretrained:getup"
    config.task.endings = ["time_limit"]
    # With less weight on obedience, the body keeps standing still.
    rewards = {"alive": 1.0, "root_height": 2.0, "obedience": 4.0, "shot": 50.0, "shove": 5.0}
    config.task.rewards.update(rewards)
    config.task.physics.max_contacts = 12
    # Once it can kick, it is paid for running faster and shooting harder.
    faster = {"obedience": {"weight": 4.0, "speed": 4.0}, "shot": {"weight": 25.0, "speed": 6.0}, "posture": 0.5}
    config.stages = [{}, {"task": {"rewards": faster}}]
    mark_as_tuned(config, "stages", "task.endings", "task.physics.max_contacts")
    mark_as_tuned(config, *(f"task.rewards.{name}" for name in rewards))
    use_soap(config, gae_lambda=0.9, entropy_weight=0.004, final_entropy_weight_share=0.0)
    config.sizes.cpu.total_steps = 36_000_000
    config.sizes.accelerator.total_steps = 400_000_000
    return config
