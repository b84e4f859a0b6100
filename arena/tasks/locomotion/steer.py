"""One humanoid that follows commands. A policy trained here is a low-level controller for other policies."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Int
from pydantic import PositiveFloat

from arena.engines import Physics
from arena.mdp.commands import MOVES, Move
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations import observations
from arena.scene.ball import Ball, BallSettings, add_ball, place_ball
from arena.scene.players import Players
from arena.tasks.locomotion.walk import ShovedSettings, shoved
from arena.utils import frames, trees

_SERVE = np.array([[0.6, -0.3], [1.1, 0.3]], np.float32)  # corners of the ball's starting area, in the heading frame
_ARMS_OUT = {"shoulder_y": -1.6, "elbow": -0.2}


class SteerSettings(ShovedSettings):
    name: str = "steer"
    rewards: dict[str, float] = {
        "alive": 1.0,
        "pace": 1.2,
        "turning": 0.7,
        "kick": 12.0,
        "shove": 2.5,
        "upright": 0.5,
        "posture": 1.5,
        "smoothness": 0.2,
        "grounded": 0.2,
    }
    ball: BallSettings = BallSettings()
    """The ball that the player is told to kick."""
    command_every: PositiveFloat = 1.0
    """The mean time between new commands, in seconds."""


class Steer(HumanoidTask[SteerSettings]):
    """The task's memory is the index of the current command in `MOVES`.

    A new command puts the ball in front of the player, if the command is to kick or the ball is out of reach.
    """

    Settings = SteerSettings

    def command(self, now: Moment) -> Move:
        return _move(now.world.memory)

    def ball(self, physics: Physics) -> Ball:
        return Ball.read(self.scene.model, physics.qpos, physics.qvel)

    def decorate(self, spec: mujoco.MjSpec) -> None:
        add_ball(spec, self.settings.ball, self.settings.physics)

    def stand_at(self, key: Array, xy: Array, yaw: Array) -> Physics:
        pose_key, ball_key = jax.random.split(key)
        return self._serve(ball_key, super().stand_at(pose_key, xy, yaw))

    def first_memory(self, key: Array, players: Players) -> Any:
        return jax.random.randint(key, (), 0, len(MOVES.rows))

    def advance(self, key: Array, now: Moment) -> World:
        when_key, row_key, ball_key, shove_key = jax.random.split(key, 4)
        physics = now.world.physics
        due = jax.random.uniform(when_key) < self.dt / self.settings.command_every
        is_far = frames.length(self.ball(physics).position[:2] - now.players.xy[0]) > observations.REACH
        row = jnp.where(due, self.first_memory(row_key, now.players), now.world.memory)
        physics = trees.select(due & (is_far | (_move(row).kick > 0)), self._serve(ball_key, physics), physics)
        return now.world.replace(memory=row, physics=shoved(self, physics, shove_key))

    def features(self, now: Moment) -> list[observations.Feature]:
        told = observations.Feature(
            dict(zip(MOVES.columns, MOVES.signs, strict=True)), jnp.stack(self.command(now))[None]
        )
        return [*super().features(now), *observations.nearby_ball(now.players, self.ball(now.world.physics)), told]

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"success_rate": ~now.players.fallen[0]}

    def reward_pace(self, step: Step) -> PerPlayer:
        """1 minus the error of the velocity from the commanded one, in m/s. It is at least -1."""
        before = step.before.players
        after = step.after.players
        told = self.command(step.before)
        velocity = frames.to_heading(after.heading, after.xy - before.xy) / self.dt
        return 1 - jnp.minimum(frames.length(velocity - jnp.stack([told.forward, told.leftward])[None]), 2.0)

    def reward_turning(self, step: Step) -> PerPlayer:
        """1 minus half the error of the turning rate from the commanded one, in rad/s. It is at least -1."""
        cos, sin = frames.to_heading(step.before.players.heading, step.after.players.heading).T
        missed = jnp.arctan2(sin, cos) / self.dt - self.command(step.before).turn
        return 1 - jnp.minimum(jnp.abs(missed) / 2, 2.0)

    def reward_kick(self, step: Step) -> PerPlayer:
        """When the command is to kick, the forward speed that the ball gained minus half the sideways speed, in m/s."""
        before, after = (self.ball(now.world.physics).velocity[None, :2] for now in (step.before, step.after))
        ahead, aside = frames.to_heading(step.before.players.heading, after - before).T
        return self.command(step.before).kick * jnp.maximum(ahead - jnp.abs(aside) / 2, 0.0)

    def reward_shove(self, step: Step) -> PerPlayer:
        """When the command is to shove, minus the mean error of the arms from pointing straight ahead, in radians."""
        names = [joint.name.partition("_")[2] for joint in self.joint_layout.joints]
        wanted = np.array([_ARMS_OUT.get(name, np.nan) for name in names], np.float32)
        arms = np.flatnonzero(~np.isnan(wanted))
        missed = jnp.abs(step.after.players.joint_angles[:, arms] - wanted[None, arms]).sum(axis=1) / max(1, len(arms))
        return -self.command(step.before).shove * missed

    def _serve(self, key: Array, physics: Physics) -> Physics:
        players = self.players(physics)
        offset = jax.random.uniform(key, (2,), minval=_SERVE[0], maxval=_SERVE[1])
        return place_ball(self.scene.model, physics, players.xy[0] + frames.from_heading(players.heading[0], offset))


def _move(row: Int[Array, ""]) -> Move:
    return Move(*jnp.asarray(MOVES.values)[row])
