"""Two games in which a runner must get past an opponent, and cross the line behind them on its feet."""

import jax
import jax.numpy as jnp
import pydantic
from jaxtyping import Array
from pydantic import NonNegativeFloat

from arena.engines import Physics
from arena.mdp.endings import ENDINGS, Ending
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.rewards import GAIT, REWARDS, PerPlayer
from arena.mdp.settings import Seconds
from arena.mdp.starts import STARTS, Gap
from arena.mdp.world import Moment, Step
from arena.observations.field import FORWARD
from arena.tasks.games.field import FieldGame, FieldSettings
from arena.utils import frames
from arena.utils.settings import Names

_LANE = 0.9  # metres to either side


class RunToGoalSettings(FieldSettings):
    name: str = "run_to_goal"
    seconds: Seconds = 8.0
    # Without the last two, runners count on the other to give way or fall, and trip over one who stays put.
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


def head_on(task: HumanoidTask, step: Step) -> PerPlayer:
    """The cost of having the opponent ahead in one's own lane, from 1 in its middle to 0 at its edge."""
    game, xy = task.require(FieldGame, "head_on"), step.after.players.xy
    ahead, aside = jnp.unstack(frames.to_heading(jnp.asarray(game.forward), xy[::-1] - xy), axis=1)
    return jnp.where(ahead > 0, jnp.minimum(jnp.abs(aside) / _LANE - 1, 0), 0.0)


STARTS["line_up"] = line_up
ENDINGS["finish"], ENDINGS["runners_down"] = finish, runners_down
REWARDS["lead"], REWARDS["head_on"] = lead, head_on
