"""Trains `pretrained:sumo` from scratch. It is `arena` with more steps, and with exploiters that keep attacking it."""

from ml_collections import ConfigDict

from selfplay import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("arena")
    config.sizes.cpu.update(total_steps=40_000_000, checkpoint_every=2_000_000)
    config.sizes.cpu.agent = {"learning_rate": 2e-3}
    config.sizes.cpu.evaluation = {"every": 5_000_000}
    config.sizes.cpu.league = {"snapshot_every": 950_000}
    config.sizes.accelerator.total_steps = 1_000_000_000
    config.sizes.accelerator.league = {"snapshot_every": 24_000_000}
    config.agent.max_std = 0.6
    # A wrestler that watches its opponent's limbs falls, untouched, when they take a pose that it has never seen.
    limbs = ["opponent.angle", "opponent.down", "opponent.spin"]
    wrestling = {
        "observations": {"drop": limbs, "critic": ["default"]},
        "rewards": {"alive": 0.15},  # This about cancels the gait's penalties, which would otherwise reward haste.
    }
    config.stages = [
        {"share": 1.8, "task": {"name": "walk"}},
        # A second long stage would have a new pool and no exploiters from the walker, so it would forget their attacks.
        {"share": 38, "task": wrestling, "agent": {"discount": 0.99}, "anneal": ["approach"], "anneal_share": 0.05},
        # This leaves the policy with the usual rewards and features. At this rate, it learns almost nothing from them.
        {"share": 0.2, "anneal": ["alive", "approach"], "anneal_share": 0.0, "agent": {"learning_rate": 2e-5}},
    ]
    config.league.update(sampler="pfsp", weighting="linear", pool_size=64, self_play_share=0.4)
    exploiters = config.league.exploiters
    exploiters.update(share=0.5, turns=60, start="first", lifetime=12, threshold=0.9, always_join=True)
    exploiters.update(victim_learns=True, victim_learns_above=0.4)
    exploiters.agent = {"learning_rate": 3e-3, "final_learning_rate_share": 0.7, "discount": 0.985}
    return config
