"""One humanoid that only has to stay on its feet."""

from jaxtyping import Array

from arena.mdp.humanoid import HumanoidTask
from arena.mdp.settings import HumanoidSettings
from arena.mdp.world import Moment


class StandSettings(HumanoidSettings):
    name: str = "stand"
    rewards: dict[str, float] = {"alive": 1.0, "upright": 0.5, "posture": 1.0, "stillness": 0.2}


class Stand(HumanoidTask[StandSettings]):
    Settings = StandSettings

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"success_rate": ~now.players.fallen[0]}
