"""Trains a humanoid to go to targets in the style of motion clips (AMP).

For example:

    dohyo --config=amp_location --config.task.motion=walk.bvh
"""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap
from selfplay.config.tuning import mark_as_tuned


def get_config() -> ConfigDict:
    config = default_config("location", agent="amp")
    # A clip of a straight walk has no turns, so they go unjudged. A turn pays off late, which needs a long horizon.
    use_soap(config, judges_turning=False, discount=0.985)
    config.task.rewards.update(target_bearing=0.5)
    config.task.whole_clips = True
    mark_as_tuned(config, "task.rewards.target_bearing", "task.whole_clips")
    config.sizes.cpu.total_steps = 4_000_000
    return config
