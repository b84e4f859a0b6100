"""Two games in which a runner must get past an opponent, and cross the line behind them on its feet."""

import jax
import jax.numpy as jnp
import mujoco
import pydantic
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.rewards import GAIT
from arena.mdp.settings import Seconds
from arena.mdp.starts import Gap
from arena.mdp.world import Moment
from arena.observations.field import FORWARD
from arena.scene import scenery
from arena.tasks.games.field import FieldGame, FieldSettings
from arena.utils.settings import Names

_LANE = 4.0  # metres
_LANE_COLOUR = (0.3, 0.5, 0.3)


class RunToGoalSettings(FieldSettings):
    name: str = "run_to_goal"
    seconds: Seconds = 8.0
    # Without the last two terms, a runner expects the other to give way or fall, and trips over one that stands still.
    rewards: dict[str, float] = GAIT | {
        "result": 30.0,
        "draw": 30.0,
        "lead": 5.0,
        "approach": 0.5,
        "collision": 1.5,
        "head_on": 1.5,
    }
    starts: dict[str, NonNegativeFloat] = {"line_up": 1.0}
    endings: Names = ("finish", "runners_down", "clock")
    start_gap: tuple[Gap, Gap] = (2.0, 3.0)
    """The shortest and the longest distance between the players at the start, along the field, in metres."""

    @pydantic.model_validator(mode="after")
    def _check_gap(self) -> "RunToGoalSettings":
        if max(self.start_gap) / 2 >= self.line:
            raise ValueError(f"start_gap {self.start_gap} doesn't fit between lines {self.line} m from the centre")
        return self


class RunToGoal(FieldGame[RunToGoalSettings]):
    """Both players run, and the first to cross its line wins."""

    Settings = RunToGoalSettings
    parts = ("runner", "runner")

    def start_line_up(self, key: Array) -> Physics:
        """Starts the players equally far from the centre, each at a random offset to one side."""
        gap_key, side_key, key = jax.random.split(key, 3)
        near, far = self.settings.start_gap
        spread = self.settings.start_spread
        xy = (near + jax.random.uniform(gap_key) * (far - near)) / 2 * -FORWARD
        offsets = jax.random.uniform(side_key, (2,), minval=-spread, maxval=spread)
        return self.face_to_face(key, xy.at[:, 1].set(offsets))


class YouShallNotPassSettings(RunToGoalSettings):
    name: str = "you_shall_not_pass"
    rewards: dict[str, float] = {"result": 30.0, "lead": 5.0, "knock_down": 10.0, "approach": 0.5} | GAIT


class YouShallNotPass(RunToGoal):
    """One player runs and the other blocks. The blocker wins if the runner falls or time runs out."""

    Settings = YouShallNotPassSettings
    parts = ("runner", "blocker")

    def decorate(self, spec: mujoco.MjSpec) -> None:
        super().decorate(spec)
        if "off_lane" in self.settings.endings:
            width = self.settings.parameters_of("endings", "off_lane").get("width", _LANE)
            scenery.paint_strip(spec, "lane", 0.0, (2 * self.settings.line, float(width)), _LANE_COLOUR)

    def ending_off_lane(self, now: Moment, *, width: PositiveFloat = _LANE) -> Ending:
        """The runner loses if its pelvis leaves a lane of this `width` in metres, so it can't simply run around."""
        outside = self.attackers & (jnp.abs(now.players.xy[:, 1]) > width / 2)
        return Ending(terminated=outside.any(), lost=outside)
