"""What a player is paid for getting behind a ball and sending it one way, in a drill or in a game."""

import jax.numpy as jnp

from arena.mdp.world import PerPlayer, Step
from arena.observations import soccer
from arena.scene.ball import Ball
from arena.utils import frames

_KNOCK = 0.15  # m/s
_ON_TARGET, _WIDE = 0.3, 1.3  # radians


def chase(step: Step, dt: float, ball: Ball, aim: soccer.Planar, top_pace: float) -> PerPlayer:
    """For running upright along the run-up, and for facing it."""
    before, after = step.before.players, step.after.players
    way = soccer.run_up(before.xy, ball, aim)
    speed = jnp.minimum(jnp.sum((after.xy - before.xy) * way, axis=1) / dt, top_pace)
    # Paid much more for its pace than this, a player kicks the ball any way that lets it keep running.
    return 0.4 * speed * jnp.clip(5 * after.uprightness - 3.5, 0.0, 1.0) + 0.2 * jnp.sum(after.heading * way, axis=1)


def knock(before: Ball, after: Ball, aim: soccer.Planar, top_speed: float) -> PerPlayer:
    """What a knock adds to the worth of the ball's speed, which is most on target and negative if wide."""

    def worth(ball: Ball) -> PerPlayer:
        velocity = jnp.broadcast_to(ball.velocity[None, :2], aim.shape)
        ahead, aside = frames.to_heading(aim, velocity).T
        missed = jnp.abs(jnp.arctan2(aside, ahead))
        accuracy = jnp.exp(-((missed / _ON_TARGET) ** 2)) + jnp.maximum(1 - missed / _WIDE, -1.0)
        return jnp.minimum(frames.length(velocity), top_speed) * accuracy

    is_knocked = frames.length(after.velocity[:2] - before.velocity[:2]) > _KNOCK
    return jnp.where(is_knocked, worth(after) - worth(before), 0.0)
