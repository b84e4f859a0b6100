"""Trains only sumo, for a policy that can already walk. Name that policy with --init_from.

For example:

    dohyo --config=sumo --init_from=pusher
"""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("sumo")
    use_soap(config, learning_rate=3e-3, entropy_weight=0.004)
    config.sizes.cpu.total_steps = 5_000_000
    config.sizes.accelerator.total_steps = 175_000_000
    config.stages = [{"anneal": ["alive", "approach"], "anneal_share": 0.1}]
    mark_as_tuned(config, "stages.-1.anneal_share")
    config.evaluation.opponent = "pusher"
    return config
