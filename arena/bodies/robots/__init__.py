"""Support for users' own robots, read from MJCF or URDF files."""

from arena.bodies.robots.settings import BUILT_IN, RobotSettings

__all__ = ["BUILT_IN", "RobotSettings"]
