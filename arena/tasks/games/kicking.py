"""A kicker, a ball, and a keeper in front of a goal. The keeper wins unless the kicker scores."""

import jax
import jax.numpy as jnp
import pydantic
from jaxtyping import Array
from pydantic import NonNegativeFloat

from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.rewards import GAIT
from arena.mdp.settings import Seconds
from arena.mdp.world import Moment
from arena.observations.field import KEEPER_STEP
from arena.scene.ball import place_ball
from arena.tasks.games.ball_games import BallGame, BallGameSettings
from arena.utils.settings import Names

_RUN_UP = 1.2  # metres
_KEEPER = 1


class KickAndDefendSettings(BallGameSettings):
    name: str = "kick_and_defend"
    seconds: Seconds = 5.0
    rewards: dict[str, float] = {"result": 30.0, "ball_to_goal": 5.0, "knock_down": 3.0, "approach": 0.3} | GAIT
    starts: dict[str, NonNegativeFloat] = {"penalty": 1.0}
    endings: Names = ("goal", "miss", "off_line", "clock")
    keeper_range: float = pydantic.Field(default=2.5, gt=KEEPER_STEP)
    """How far the keeper's pelvis may move out from the goal line, in metres. A keeper that goes farther loses."""

    @pydantic.model_validator(mode="after")
    def _check_range(self) -> "KickAndDefendSettings":
        if self.keeper_range >= self.line:
            raise ValueError(f"keeper_range ({self.keeper_range}) must be less than line ({self.line})")
        return self


class KickAndDefend(BallGame[KickAndDefendSettings]):
    Settings = KickAndDefendSettings
    parts = ("kicker", "keeper")

    def start_penalty(self, key: Array) -> Physics:
        """Puts the ball on the halfway line, the kicker behind it, and the keeper near the middle of the goal."""
        side_key, key = jax.random.split(key)
        spread = self.settings.start_spread
        ball, kicker, keeper = jax.random.uniform(side_key, (3,), minval=-spread, maxval=spread)
        xy = jnp.array([[-_RUN_UP, ball + kicker], [self.settings.line - KEEPER_STEP, keeper]])
        physics = self.face_to_face(key, xy)
        return place_ball(self.scene.model, physics, jnp.array([0.0, ball]))

    def ending_miss(self, now: Moment) -> Ending:
        """Ends the episode when the ball crosses the goal line outside the goal."""
        return Ending(terminated=(self.across(now) & ~self.scored(now)).any())

    def ending_off_line(self, now: Moment) -> Ending:
        """The keeper loses if it comes too far out of the goal."""
        strayed = now.players.xy[_KEEPER, 0] < self.settings.line - self.settings.keeper_range
        return Ending(terminated=strayed, lost=strayed & ~self.attackers)
