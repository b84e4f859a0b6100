"""The base of the games with a ball and goals."""

from typing import TypeVar

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float
from pydantic import PositiveFloat

from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.rewards import potential
from arena.mdp.world import Moment, PerPlayer, Step
from arena.scene import scenery
from arena.scene.ball import Ball, BallSettings, add_ball, touching_ball
from arena.tasks.games.field import FieldGame, FieldSettings
from arena.utils import frames


class BallGameSettings(FieldSettings):
    ball: BallSettings = BallSettings()
    """The ball's size and mass."""
    goal_width: PositiveFloat = 6.0
    """The distance between the goal's posts, in metres."""
    goal_height: PositiveFloat = 2.0
    """The height of the goal's crossbar, in metres."""


S = TypeVar("S", bound=BallGameSettings)


class BallGame(FieldGame[S]):
    """A game with a ball, and with a goal on each line that a player heads for."""

    observation = "field_with_ball"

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
        """Returns whether the ball's centre is past the line that each player heads for."""
        return self.advancing & (self.forward[:, 0] * self.ball(now.world.physics).position[0] >= self.settings.line)

    def scored(self, now: Moment) -> Bool[Array, " players"]:
        _, y, z = self.ball(now.world.physics).position
        return self.across(now) & (jnp.abs(y) < self.settings.goal_width / 2) & (z < self.settings.goal_height)

    def to_goal(self, now: Moment) -> Float[Array, "players 2"]:
        """Returns the offset from the ball to the nearest point of the goal that each player heads for."""
        x, y, _ = self.ball(now.world.physics).position
        half = self.settings.goal_width / 2
        along = self.forward[:, 0] * jnp.maximum(self.settings.line - self.forward[:, 0] * x, 0)
        return jnp.stack(jnp.broadcast_arrays(along, jnp.clip(y, -half, half) - y), axis=1)

    def ending_goal(self, now: Moment) -> Ending:
        """The team that scores a goal wins."""
        scored = self.scored(now)
        return Ending(terminated=scored.any(), lost=scored.any() & ~scored)

    @potential
    def reward_ball_to_goal(self, now: Moment) -> PerPlayer:
        """The metres by which the ball neared the goal that the player attacks, or left the one that it guards."""
        distance = jnp.where(self.advancing, frames.length(self.to_goal(now)), 0.0)
        return (self.of_rivals(distance) - distance) / len(self.lines)

    @potential
    def reward_near_ball(self, now: Moment) -> PerPlayer:
        """The metres by which the distance between the player and the ball shrank."""
        return -frames.length(self.ball(now.world.physics).position[None, :2] - now.players.xy)

    @potential
    def reward_alignment(self, now: Moment) -> PerPlayer:
        """The increase in the cosine between the direction from player to ball and the direction from ball to goal."""
        ball = self.ball(now.world.physics).position[None, :2]
        # The aim is a point behind the goal line, so that the direction doesn't flip as the ball crosses the line.
        onward = self.forward * np.float32(self.settings.line + 0.5) - ball
        return jnp.sum(frames.direction(ball - now.players.xy) * frames.direction(onward), axis=1)

    def reward_touch(self, step: Step) -> PerPlayer:
        """1 on the step on which the player begins to touch the ball. Staying in contact earns no more."""
        return (self.touching(step.after) & ~self.touching(step.before)).astype(jnp.float32)
