"""Trains `pretrained:sumo` from scratch. It is `arena` with larger batches and more steps."""

from ml_collections import ConfigDict

from selfplay import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("arena")
    config.sizes.cpu.update(num_envs=512, total_steps=36_000_000, checkpoint_every=2_000_000)
    config.sizes.cpu.agent = {"minibatch_size": 2048, "learning_rate": 2e-3}
    config.sizes.cpu.evaluation = {"every": 5_000_000}
    config.sizes.accelerator.total_steps = 1_000_000_000
    config.stages = [
        {"share": 0.05, "task": {"name": "walk"}},
        {"share": 0.95, "anneal": ["alive", "approach"], "anneal_share": 0.03},
    ]
    config.league.sampler = "delta_uniform"
    config.league.delta = 0.2
    return config
