"""Trains `pretrained:sumo` from scratch. It is `arena` with larger batches, more steps and a last stage."""

from ml_collections import ConfigDict

from selfplay import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("arena")
    config.sizes.cpu.update(num_envs=512, total_steps=36_370_000, checkpoint_every=2_000_000)
    config.sizes.cpu.agent = {"minibatch_size": 2048, "learning_rate": 2e-3}
    config.sizes.cpu.evaluation = {"every": 5_000_000}
    config.sizes.cpu.league = {"snapshot_every": 860_160}
    config.sizes.accelerator.total_steps = 1_000_000_000
    config.sizes.accelerator.league = {"snapshot_every": 24_000_000}
    shaping = ["alive", "approach"]
    config.stages = [
        {"share": 1, "task": {"name": "walk"}},
        # The entropy bonus makes some joints very noisy here. With half of it, the wrestler learns more slowly.
        {"share": 19, "anneal": shaping, "anneal_share": 0.03},
        # This takes that noise away. A stage has a new pool, so a longer one would forget the earlier opponents.
        {"share": 0.2, "anneal": shaping, "anneal_share": 0.0, "agent": {"max_std": 0.5, "learning_rate": 1e-4}},
    ]
    config.league.sampler = "delta_uniform"
    config.league.delta = 0.2
    return config
