"""What the games with a ball and goals share."""

from typing import TypeVar

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float
from pydantic import PositiveFloat

from arena.engines import Physics
from arena.mdp.endings import ENDINGS, Ending
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.rewards import REWARDS, PerPlayer, potential
from arena.mdp.world import Moment, Step
from arena.scene import scenery
from arena.scene.ball import Ball, BallSettings, add_ball, touching_ball
from arena.tasks.games.field import FieldGame, FieldSettings
from arena.utils import frames


class BallGameSettings(FieldSettings):
    ball: BallSettings = BallSettings()
    goal_width: PositiveFloat = 6.0
    goal_height: PositiveFloat = 2.0


S = TypeVar("S", bound=BallGameSettings)


class BallGame(FieldGame[S]):
    """There is a goal on each line that a player heads for."""

    def ball(self, physics: Physics) -> Ball:
        return Ball.read(self.scene.model, physics.qpos, physics.qvel)

    def decorate(self, spec: mujoco.MjSpec) -> None:
        super().decorate(spec)
        for x in self.lines:
            scenery.goal(spec, x, self.settings.goal_width, self.settings.goal_height)
        add_ball(spec, self.settings.ball, self.settings.physics, self.num_players)

    def touching(self, now: Moment) -> Bool[Array, " players"]:
        return touching_ball(self.scene.model, self.num_players, now.world.physics.contacts)

    def across(self, now: Moment) -> Bool[Array, " players"]:
        """Whether the ball's centre is past the line that each heads for."""
        return self.advancing & (self.forward[:, 0] * self.ball(now.world.physics).position[0] >= self.settings.line)

    def scored(self, now: Moment) -> Bool[Array, " players"]:
        _, y, z = self.ball(now.world.physics).position
        return self.across(now) & (jnp.abs(y) < self.settings.goal_width / 2) & (z < self.settings.goal_height)

    def to_goal(self, now: Moment) -> Float[Array, "players 2"]:
        """From the ball to the nearest point of the goal's mouth, at the end that each heads for."""
        (x, y, _), half = self.ball(now.world.physics).position, self.settings.goal_width / 2
        along = self.forward[:, 0] * jnp.maximum(self.settings.line - self.forward[:, 0] * x, 0)
        return jnp.stack(jnp.broadcast_arrays(along, jnp.clip(y, -half, half) - y), axis=1)


def goal(task: HumanoidTask, now: Moment) -> Ending:
    scored = task.require(BallGame, "goal").scored(now)
    return Ending(terminated=scored.any(), lost=scored.any() & ~scored)


@potential
def ball_to_goal(task: HumanoidTask, now: Moment) -> PerPlayer:
    """Metres by which the ball came nearer to the goal that one attacks, or left the one that one guards."""
    game = task.require(BallGame, "ball_to_goal")
    distance = jnp.where(game.advancing, frames.length(game.to_goal(now)), 0.0)
    return (game.of_rivals(distance) - distance) / len(game.lines)


@potential
def near_ball(task: HumanoidTask, now: Moment) -> PerPlayer:
    """Metres by which one came nearer to the ball."""
    return -frames.length(
        task.require(BallGame, "near_ball").ball(now.world.physics).position[None, :2] - now.players.xy
    )


@potential
def alignment(task: HumanoidTask, now: Moment) -> PerPlayer:
    """The rise in the cosine between one's way to the ball and the ball's way to the middle of the far goal."""
    game = task.require(BallGame, "alignment")
    ball = game.ball(now.world.physics).position[None, :2]
    onward = game.forward * np.float32(game.settings.line + 0.5) - ball  # behind the line, so that it never flips
    return jnp.sum(frames.direction(ball - now.players.xy) * frames.direction(onward), axis=1)


def touch(task: HumanoidTask, step: Step) -> PerPlayer:
    """1 on meeting the ball. Staying on it pays no more."""
    game = task.require(BallGame, "touch")
    return (game.touching(step.after) & ~game.touching(step.before)).astype(jnp.float32)


ENDINGS["goal"] = goal
for _term in (ball_to_goal, near_ball, alignment, touch):
    REWARDS[_term.__name__] = _term
