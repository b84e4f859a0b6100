"""The rewards for getting behind a ball and sending it in one direction, which the drill and the match share."""

import jax.numpy as jnp

from arena.mdp.world import PerPlayer, Step
from arena.observations import soccer
from arena.scene.ball import Ball
from arena.utils import frames

_KNOCK = 0.15  # m/s. A smaller change in the ball's velocity doesn't count as a kick.
_ON_TARGET = 0.3  # radians of error over which the bonus for an accurate shot fades
_WIDE = 1.3  # radians of error beyond which a shot is penalised


def chase(step: Step, dt: float, ball: Ball, aim: soccer.Planar, top_pace: float) -> PerPlayer:
    """A reward for running upright in the direction of the run-up to the ball, and for facing that way."""
    before, after = step.before.players, step.after.players
    way = soccer.run_up(before.xy, ball, aim)
    speed = jnp.minimum(jnp.sum((after.xy - before.xy) * way, axis=1) / dt, top_pace)
    # With a much larger weight on speed, a player kicks the ball in any direction that lets it keep running.
    return 0.4 * speed * jnp.clip(5 * after.uprightness - 3.5, 0.0, 1.0) + 0.2 * jnp.sum(after.heading * way, axis=1)


def knock(before: Ball, after: Ball, aim: soccer.Planar, top_speed: float) -> PerPlayer:
    """The change that a kick makes to the quality of the ball's velocity.

    The quality is the ball's speed times an accuracy, which is 2 for a ball exactly on target, and negative for one
    that goes far wide.
    """

    def worth(ball: Ball) -> PerPlayer:
        velocity = jnp.broadcast_to(ball.velocity[None, :2], aim.shape)
        ahead, aside = frames.to_heading(aim, velocity).T
        missed = jnp.abs(jnp.arctan2(aside, ahead))
        accuracy = jnp.exp(-((missed / _ON_TARGET) ** 2)) + jnp.maximum(1 - missed / _WIDE, -1.0)
        return jnp.minimum(frames.length(velocity), top_speed) * accuracy

    is_knocked = frames.length(after.velocity[:2] - before.velocity[:2]) > _KNOCK
    return jnp.where(is_knocked, worth(after) - worth(before), 0.0)
