"""Trains a Unitree G1 to track motion clips, observing only what the real robot can measure.

For example:

    dohyo --config=g1_track --config.task.robot.mjcf=unitree_g1/g1_mjx.xml --config.task.motion=dance.csv
"""

from ml_collections import ConfigDict

from selfplay import default_config, use_soap


def get_config() -> ConfigDict:
    config = default_config("track")
    # An action of 1 then asks for a joint's whole torque.
    config.task.robot.update(preset="g1", action_scale=4.0)
    config.task.randomise.update(mass=(0.9, 1.1), friction=(0.4, 1.3), gains=(0.9, 1.1), push=(0.0, 0.5))
    use_soap(config, initial_std=0.08, entropy_weight=0.002, discount=0.98)
    config.sizes.cpu.total_steps = 5_000_000
    return config
