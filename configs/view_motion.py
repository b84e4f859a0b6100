"""Plays a clip back, with nothing to train: `watch --config=view_motion --config.task.motion=walk.bvh`."""

from ml_collections import ConfigDict

from selfplay import default_config


def get_config() -> ConfigDict:
    return default_config("view_motion")
