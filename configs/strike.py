"""Trains the shipped walking controller to chase a ball, to shoot it, and to get up, as a base for soccer."""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("strike")
    config.init_from = "pretrained:steer"
    config.agent.name = "getup_ppo"
    config.task.endings = ["time_limit"]
    rewards = {"obedience": 3.0, "alive": 1.0, "root_height": 1.0, "smoothness": 0.1}
    config.task.rewards.update(rewards)
    config.stages = [{"task": {"rewards": {"obedience": {"speed": 4.0}, "shot": {"speed": 6.0}}}}]
    config.task.physics.max_contacts = 12
    use_soap(config, learning_rate=2e-3, final_learning_rate_share=0.1, entropy_weight=0.003, max_std=0.7)
    mark_as_tuned(config, "agent.name", "agent.gae_lambda", "stages.-1.task.rewards")
    mark_as_tuned(config, "task.endings", "task.physics.max_contacts", *(f"task.rewards.{name}" for name in rewards))
    config.sizes.cpu.update(num_envs=512, total_steps=12_000_000, checkpoint_every=2_000_000)
    config.sizes.cpu.agent = {"minibatch_size": 2048}
    config.sizes.accelerator.total_steps = 200_000_000
    return config
