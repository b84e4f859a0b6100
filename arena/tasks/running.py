"""Two games in which a runner must get past an opponent, and cross the line behind them on its feet."""

import jax
import jax.numpy as jnp
import pydantic
from jaxtyping import Array
from pydantic import NonNegativeFloat

from arena.engines import Physics
from arena.field import FORWARD
from arena.settings import Names
from arena.tasks.endings import ENDINGS, Ending
from arena.tasks.field import FieldGame, FieldSettings
from arena.tasks.humanoid import HumanoidTask, Seconds
from arena.tasks.rewards import GAIT, REWARDS, PerPlayer
from arena.tasks.starts import STARTS, Gap
from arena.world import Moment, Step


class RunToGoalSettings(FieldSettings):
    name: str = "run_to_goal"
    seconds: Seconds = 8.0
    # Unless contact costs, runners learn to bowl each other over, and trip on whoever falls.
    rewards: dict[str, float] = {"result": 30.0, "draw": 30.0, "lead": 5.0, "collision": 1.5, "approach": 0.5} | GAIT
    starts: dict[str, NonNegativeFloat] = {"line_up": 1.0}
    endings: Names = ("finish", "runners_down", "clock")
    start_gap: tuple[Gap, Gap] = (2.0, 3.0)
    """The least and the most metres between the players at the start, along the field."""

    @pydantic.model_validator(mode="after")
    def _check_gap(self) -> "RunToGoalSettings":
        if max(self.start_gap) / 2 >= self.line:
            raise ValueError(f"start_gap {self.start_gap} doesn't fit between lines {self.line} m from the centre")
        return self


class RunToGoal(FieldGame[RunToGoalSettings]):
    """Both run, and the first across wins."""

    Settings = RunToGoalSettings
    parts = ("runner", "runner")


class YouShallNotPassSettings(RunToGoalSettings):
    name: str = "you_shall_not_pass"
    rewards: dict[str, float] = {"result": 30.0, "lead": 5.0, "knock_down": 10.0, "approach": 0.5} | GAIT


class YouShallNotPass(RunToGoal):
    """One runs. The blocker wins if the runner falls or the clock runs out."""

    Settings = YouShallNotPassSettings
    parts = ("runner", "blocker")


def line_up(task: HumanoidTask, key: Array) -> Physics:
    """Equally far from the centre, and each a little to one side."""
    game = task.require(RunToGoal, "line_up")
    gap_key, side_key, key = jax.random.split(key, 3)
    (near, far), spread = game.settings.start_gap, game.settings.start_spread
    xy = (near + jax.random.uniform(gap_key) * (far - near)) / 2 * -FORWARD
    return game.face_to_face(key, xy.at[:, 1].set(jax.random.uniform(side_key, (2,), minval=-spread, maxval=spread)))


def finish(task: HumanoidTask, now: Moment) -> Ending:
    """A runner who has never fallen is across its line."""
    field = task.require(FieldGame, "finish").field(now)
    across = task.attackers & ~field.out & (field.to_go(now.players) <= 0)
    return Ending(terminated=across.any(), lost=across[::-1])


def runners_down(task: HumanoidTask, now: Moment) -> Ending:
    """Nobody is left who could finish."""
    return Ending(terminated=(task.require(FieldGame, "runners_down").field(now).out | ~task.attackers).all())


def lead(task: HumanoidTask, step: Step) -> PerPlayer:
    """Metres that one gained on the line as a runner on its feet, less those that the opponent did."""
    field = task.require(FieldGame, "lead").field(step.after)
    gain = field.to_go(step.before.players) - field.to_go(step.after.players)
    gain = jnp.where(task.attackers & ~field.out, gain, 0.0)
    return gain - gain[::-1]


STARTS["line_up"] = line_up
ENDINGS["finish"], ENDINGS["runners_down"] = finish, runners_down
REWARDS["lead"] = lead
