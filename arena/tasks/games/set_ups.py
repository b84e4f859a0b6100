"""The ways in which a passage of soccer begins."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from arena.engines import Physics
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.starts import STARTS
from arena.observations.field import KEEPER_STEP
from arena.scene.ball import place_ball
from arena.tasks.games.soccer.match import Soccer

_FORMATION = np.array([[-1.4, 0.0], [-2.7, 1.5], [-2.7, -1.5]], np.float32)
_WINGS = np.array([[0.0, 0.0], [0.0, 2.0], [0.0, -2.0]], np.float32)
_SHOT, _RUN_UP = 2.8, 1.1  # metres
_CELL, _JITTER = 1.6, 0.2  # metres, which leave the 1.2 between players that their arms need
_BALL_SPEED = 0.4  # m/s


def kick_off(task: HumanoidTask, key: Array) -> Physics:
    """The ball on the halfway line, and each team in its own half."""
    game = task.require(Soccer, "kick_off")
    side_key, key = jax.random.split(key)
    ball, sides = _sidesteps(game, side_key)
    xy = np.tile(_FORMATION[: game.settings.team_size], (2, 1)) * game.forward[:, :1] + sides
    return place_ball(game.scene.model, game.face_to_face(key, xy), ball)


def goalkeeping(task: HumanoidTask, key: Array) -> Physics:
    """One team, drawn by lot, has the ball in front of the other's goal."""
    game = task.require(Soccer, "goalkeeping")
    lot_key, side_key, key = jax.random.split(key, 3)
    (ball, sides), line, wings = _sidesteps(game, side_key), game.settings.line, _WINGS[: game.settings.team_size]
    along = np.array([[line - _SHOT - _RUN_UP, 0], [line - KEEPER_STEP, 0]], np.float32)
    xy, ball = (along[:, None] + wings[None]).reshape(-1, 2) + sides, ball.at[0].set(line - _SHOT)
    is_swapped = jax.random.bernoulli(lot_key)
    xy, ball = jnp.where(is_swapped, -jnp.roll(xy, len(wings), axis=0), xy), jnp.where(is_swapped, -ball, ball)
    return place_ball(game.scene.model, game.face_to_face(key, xy), ball)


def scatter(task: HumanoidTask, key: Array) -> Physics:
    """Everyone anywhere, facing any way, and the ball rolling slowly."""
    game = task.require(Soccer, "scatter")
    cell_key, jitter_key, yaw_key, speed_key, key = jax.random.split(key, 5)
    counts = np.array([2 * game.settings.line, game.settings.width]) // _CELL
    cells = (np.indices(counts.astype(int)).reshape(2, -1).T - (counts - 1) / 2).astype(np.float32) * _CELL
    xy = jax.random.choice(cell_key, jnp.asarray(cells), (game.num_players + 1,), replace=False)
    xy += jax.random.uniform(jitter_key, xy.shape, minval=-_JITTER, maxval=_JITTER)
    physics = game.stand_at(key, xy[1:], 2 * jnp.pi * jax.random.uniform(yaw_key, (game.num_players,)))
    velocity = jax.random.uniform(speed_key, (2,), minval=-_BALL_SPEED, maxval=_BALL_SPEED)
    return place_ball(game.scene.model, physics, xy[0], velocity)


def _sidesteps(game: Soccer, key: Array) -> tuple[Array, Array]:
    """Offsets across the pitch, for the ball and for each player. A team moves as one."""
    spread = game.settings.start_spread
    offsets = jnp.zeros((3, 2)).at[:, 1].set(jax.random.uniform(key, (3,), minval=-spread, maxval=spread))
    return offsets[2], offsets[np.array(game.teams)]


STARTS["kick_off"], STARTS["goalkeeping"], STARTS["scatter"] = kick_off, goalkeeping, scatter
