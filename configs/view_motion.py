"""Plays a motion clip back, and trains nothing. Run it with `dohyo watch`.

For example:

    dohyo watch --config=view_motion --config.task.motion=walk.bvh
"""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    return default_config("view_motion")
