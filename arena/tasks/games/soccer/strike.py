"""A drill for soccer.

It extends `steer`, so that the command to kick means a whole play: get behind the ball, avoid any body in the way, and
send the ball at a target.
"""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int
from pydantic import PositiveFloat

from arena.engines import Physics
from arena.mdp.commands import PLAYS, Move
from arena.mdp.settings import Seconds
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations import observations, soccer
from arena.scene import scene
from arena.scene.ball import place_ball
from arena.scene.players import Players
from arena.tasks.games.soccer import shooting
from arena.tasks.locomotion.steer import Steer, SteerSettings
from arena.tasks.locomotion.walk import shoved
from arena.utils import frames, trees
from arena.utils.settings import Share

_DUMMY = "dummy"
_GIRTH = 0.2  # the dummy's radius, in metres
_MASS = 40.0  # the dummy's mass, in kilograms
_DRAG = 10.0  # the damping that stops the dummy from rolling
_NEAREST, _FARTHEST = 0.7, 2.2  # metres from the player to a newly placed ball
_GONE = 2.8  # metres from the player, beyond which the ball is placed anew
_SERVE_SPEED = 1.2  # m/s, the top speed of a newly placed ball
_IS_KICK = PLAYS.values[:, Move._fields.index("kick")] > 0


class StrikeSettings(SteerSettings):
    name: str = "strike"
    seconds: Seconds = 20.0
    rewards: dict[str, float] = {
        "alive": 2.0,
        "obedience": 1.0,
        "shot": 20.0,
        "shove": 2.5,
        "upright": 0.5,
        "posture": 1.0,
        "smoothness": 0.2,
        "grounded": 0.1,
    }
    command_every: PositiveFloat = 1.5
    kick_share: Share = 0.8
    """The share of the commands that are kicks."""
    serve_every: PositiveFloat = 5.0
    """The mean time after which the ball is placed anew, in seconds. A ball out of reach is placed anew at once."""


class Drill(struct.PyTreeNode):
    row: Int[Array, "*worlds"]
    """The index of the current command in `PLAYS`."""
    goal: Float[Array, "*worlds 2"]
    """The direction of the imagined goal, as a unit vector in the world frame."""


class Strike(Steer):
    """The drill. A dummy, which is upright or lying, stands in for the other players of a match."""

    Settings = StrikeSettings
    settings: StrikeSettings

    def command(self, now: Moment) -> Move:
        return Move(*self._told(now)[:-1])

    def aim(self, now: Moment) -> Float[Array, "1 2"]:
        return frames.from_heading(now.world.memory.goal, frames.unit(self._told(now)[-1]))[None]

    def decorate(self, spec: mujoco.MjSpec) -> None:
        super().decorate(spec)
        body = spec.worldbody.add_body(name=_DUMMY, pos=(0, 0, soccer.HALF_BODY + _GIRTH))
        body.add_joint(name=_DUMMY, type=mujoco.mjtJoint.mjJNT_FREE, damping=_DRAG)
        geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=(_GIRTH, soccer.HALF_BODY, 0), mass=_MASS)
        geom.contype = geom.conaffinity = scene.FLOOR_BIT
        scene.set_surface(geom, self.settings.physics)

    def first_memory(self, key: Array, players: Players) -> Drill:
        row_key, goal_key = jax.random.split(key)
        share = self.settings.kick_share
        chances = np.where(_IS_KICK, share / _IS_KICK.sum(), (1 - share) / (~_IS_KICK).sum()).astype(np.float32)
        row = jax.random.categorical(row_key, jnp.log(chances))
        return Drill(row, _mostly_ahead(goal_key, players.heading[0]))

    def advance(self, key: Array, now: Moment) -> World:
        lot_key, drill_key, serve_key, shove_key = jax.random.split(key, 4)
        physics = now.world.physics
        old = now.world.memory
        new = self.first_memory(drill_key, now.players)
        means = np.array([self.settings.command_every, self.settings.serve_every], np.float32)
        retell, reserve = jax.random.uniform(lot_key, (2,)) < self.dt / means
        reserve |= frames.length(self.ball(physics).position[:2] - now.players.xy[0]) > _GONE
        drill = Drill(jnp.where(retell, new.row, old.row), jnp.where(reserve, new.goal, old.goal))
        physics = trees.select(reserve, self._serve(serve_key, physics), physics)
        return now.world.replace(memory=drill, physics=shoved(self, physics, shove_key))

    def features(self, now: Moment) -> list[observations.Feature]:
        dummy = now.world.physics.qpos[None, -7:]
        ball = self.ball(now.world.physics)
        others = soccer.Bodies.at(dummy[:, :3], dummy[:, 3:], np.zeros((1, 1), int))
        return [
            *observations.own_body(now.players, self.joint_layout),
            *observations.ball(now.players, ball),
            *soccer.shot(now.players, ball, now.world.memory.goal[None], others),
            observations.Feature(dict(zip(PLAYS.columns, PLAYS.signs, strict=True)), self._told(now)[None]),
        ]

    def reward_obedience(self, step: Step, *, speed: PositiveFloat = 2.0) -> PerPlayer:
        """When the command is to kick, a reward for following the run-up, at up to `speed` m/s.

        Otherwise it combines `pace` and `turning`.
        """
        chase = shooting.chase(step, self.dt, self.ball(step.before.world.physics), self.aim(step.before), speed)
        steered = 1.2 * self.reward_pace(step) + 0.7 * self.reward_turning(step)
        return jnp.where(self.command(step.before).kick > 0, chase, steered)

    def reward_shot(self, step: Step, *, speed: PositiveFloat = 2.5) -> PerPlayer:
        """When the command is to kick, the rise in the quality of the ball's velocity, up to `speed` m/s.

        See `shooting.knock`.
        """
        before, after = (self.ball(now.world.physics) for now in (step.before, step.after))
        return self.command(step.before).kick * shooting.knock(before, after, self.aim(step.before), speed)

    def _told(self, now: Moment) -> Float[Array, " columns"]:
        return jnp.asarray(PLAYS.values)[now.world.memory.row]

    def _serve(self, key: Array, physics: Physics) -> Physics:
        """Places the ball, rolling, some way from the player, and the dummy beyond the ball or to one side of it."""
        way_key, key = jax.random.split(key)
        far, speed, roll, beyond, aside, yaw, lot = jax.random.uniform(key, (7,))
        players = self.players(physics)
        way = _mostly_ahead(way_key, players.heading[0])
        gap = _NEAREST + far * (_FARTHEST - _NEAREST)
        ball = players.xy[0] + gap * way
        velocity = _SERVE_SPEED * speed**2 * frames.unit(2 * jnp.pi * roll)
        place = ball + (0.95 + 2 * beyond**2) * frames.from_heading(way, frames.unit(3.2 * (aside - 0.5)))
        is_lying = lot < 0.6
        tilt = jnp.where(is_lying, jnp.pi / 4, 0.0)
        pose = [
            place,
            jnp.where(is_lying, _GIRTH, _GIRTH + soccer.HALF_BODY)[None],
            jnp.concatenate([jnp.cos(tilt)[None], jnp.sin(tilt) * frames.unit(2 * jnp.pi * yaw), jnp.zeros(1)]),
        ]
        physics = physics.replace(
            qpos=physics.qpos.at[-7:].set(jnp.concatenate(pose)), qvel=physics.qvel.at[-6:].set(0)
        )
        return place_ball(self.scene.model, physics, ball, velocity)


def _mostly_ahead(key: Array, heading: Float[Array, " 2"]) -> Float[Array, " 2"]:
    share = jax.random.uniform(key, minval=-1.0, maxval=1.0)
    return frames.from_heading(heading, frames.unit(jnp.pi * share * jnp.abs(share)))
