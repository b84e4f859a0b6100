"""A kicker, a ball, and a keeper in front of a goal. Unless there is a goal, the keeper wins."""

import jax
import jax.numpy as jnp
import mujoco
import pydantic
from jaxtyping import Array, Bool
from pydantic import NonNegativeFloat, PositiveFloat

from arena import scenery
from arena.ball import Ball, BallSettings, add_ball
from arena.engines import Physics
from arena.field import KEEPER_STEP
from arena.settings import Names
from arena.tasks.endings import ENDINGS, Ending
from arena.tasks.field import FieldGame, FieldSettings
from arena.tasks.humanoid import HumanoidTask, Seconds
from arena.tasks.rewards import GAIT, REWARDS, PerPlayer
from arena.tasks.starts import STARTS
from arena.world import Moment, Step

_RUN_UP = 1.2  # metres
_KEEPER = 1


class KickAndDefendSettings(FieldSettings):
    name: str = "kick_and_defend"
    seconds: Seconds = 5.0
    rewards: dict[str, float] = {"result": 30.0, "ball_to_goal": 5.0, "knock_down": 3.0, "approach": 0.3} | GAIT
    starts: dict[str, NonNegativeFloat] = {"penalty": 1.0}
    endings: Names = ("goal", "miss", "off_line", "clock")
    ball: BallSettings = BallSettings()
    goal_width: PositiveFloat = 6.0
    goal_height: PositiveFloat = 2.0
    keeper_range: float = pydantic.Field(default=2.5, gt=KEEPER_STEP)
    """The most metres by which the keeper's pelvis may leave its line."""

    @pydantic.model_validator(mode="after")
    def _check_range(self) -> "KickAndDefendSettings":
        if self.keeper_range >= self.line:
            raise ValueError(f"keeper_range ({self.keeper_range}) must be less than line ({self.line})")
        return self


class KickAndDefend(FieldGame[KickAndDefendSettings]):
    Settings = KickAndDefendSettings
    parts = ("kicker", "keeper")

    def ball(self, physics: Physics) -> Ball:
        return Ball.read(self.scene.model, physics.qpos, physics.qvel)

    def decorate(self, spec: mujoco.MjSpec) -> None:
        super().decorate(spec)
        settings = self.settings
        scenery.goal(spec, settings.line, settings.goal_width, settings.goal_height)
        add_ball(spec, settings.ball, settings.physics)

    def crossing(self, now: Moment) -> tuple[Bool[Array, ""], Bool[Array, ""]]:
        """Whether the ball's centre is past the line, and whether it is within the goal's frame."""
        (x, y, z), settings = self.ball(now.world.physics).position, self.settings
        return x >= settings.line, (jnp.abs(y) < settings.goal_width / 2) & (z < settings.goal_height)


def penalty(task: HumanoidTask, key: Array) -> Physics:
    """The ball on the halfway line, the kicker a run-up behind it, and the keeper near the middle of the goal."""
    game = task.require(KickAndDefend, "penalty")
    side_key, key = jax.random.split(key)
    spread = game.settings.start_spread
    ball, kicker, keeper = jax.random.uniform(side_key, (3,), minval=-spread, maxval=spread)
    physics = game.face_to_face(key, jnp.array([[-_RUN_UP, ball + kicker], [game.settings.line - KEEPER_STEP, keeper]]))
    return physics.replace(qpos=physics.qpos.at[game.scene.model.joint("ball").qposadr[0] + 1].set(ball))


def goal(task: HumanoidTask, now: Moment) -> Ending:
    across, on_target = task.require(KickAndDefend, "goal").crossing(now)
    return Ending(terminated=across & on_target, lost=across & on_target & ~task.attackers)


def miss(task: HumanoidTask, now: Moment) -> Ending:
    across, on_target = task.require(KickAndDefend, "miss").crossing(now)
    return Ending(terminated=across & ~on_target)


def off_line(task: HumanoidTask, now: Moment) -> Ending:
    """The keeper has come too far out, and loses."""
    settings = task.require(KickAndDefend, "off_line").settings
    strayed = now.players.xy[_KEEPER, 0] < settings.line - settings.keeper_range
    return Ending(terminated=strayed, lost=strayed & ~task.attackers)


def ball_to_goal(task: HumanoidTask, step: Step) -> PerPlayer:
    """Metres by which the ball came nearer to the goal's mouth. The keeper pays what the kicker gains."""
    game = task.require(KickAndDefend, "ball_to_goal")

    def distance(now: Moment) -> Array:
        x, y, _ = game.ball(now.world.physics).position
        return jnp.hypot(jnp.maximum(game.settings.line - x, 0), jnp.maximum(abs(y) - game.settings.goal_width / 2, 0))

    return jnp.where(task.attackers, 1.0, -1.0) * (distance(step.before) - distance(step.after))


STARTS["penalty"] = penalty
ENDINGS["goal"], ENDINGS["miss"], ENDINGS["off_line"] = goal, miss, off_line
REWARDS["ball_to_goal"] = ball_to_goal
