"""The settings that all humanoid tasks have."""

from typing import Annotated

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from arena.body import BODIES, HumanoidSpec, by_name
from arena.conditions import RandomiseSettings
from arena.protocol import TaskSettings
from arena.robots import RobotSettings
from arena.safety.measures import SafetySettings
from arena.scene import PhysicsSettings
from arena.settings import Names, Share
from arena.tasks.endings import ENDINGS
from arena.tasks.rewards import REWARDS
from arena.tasks.starts import STARTS

Seconds = Annotated[PositiveFloat, pydantic.Field(le=86_400)]


class HumanoidSettings(TaskSettings):
    body: Annotated[HumanoidSpec, pydantic.BeforeValidator(by_name)] = BODIES["quick"]
    robot: RobotSettings = RobotSettings()
    """If it names a file, that takes the place of `body`."""
    physics: PhysicsSettings = PhysicsSettings()
    randomise: RandomiseSettings = RandomiseSettings()
    seconds: Seconds = 10.0
    """The longest that an episode lasts."""
    pose_noise: NonNegativeFloat = 0.1
    """Joints start up to this many radians from the stance."""
    rewards: dict[str, float] = {}
    """The weight of each reward term. Zero drops it."""
    starts: dict[str, NonNegativeFloat] = {"centre": 1.0}
    """How often each start is drawn, relative to the others."""
    bank: Names = ()
    """Replays of this task, whose states episodes also start from."""
    bank_share: Share = 0.7
    endings: Names = ("fall", "time_limit")
    safety: SafetySettings = SafetySettings()

    @pydantic.model_validator(mode="after")
    def _check_parts(self) -> "HumanoidSettings":
        for registry, names in ((REWARDS, self.rewards), (STARTS, self.starts), (ENDINGS, self.endings)):
            for name in names:
                registry[name]
        if not any(self.starts.values()):
            raise ValueError("at least one of its starts needs a weight above 0")
        if not {"clock", "time_limit"} & set(self.endings):
            raise ValueError("its endings must include clock or time_limit, or an episode may never end")
        return self


class GameSettings(HumanoidSettings):
    rival: RobotSettings = RobotSettings()
    """If it names a file, or `built-in`, the second team has that body."""
