"""What players observe in soccer and in its drill, `strike`."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from arena.observations.field import Field, on_field
from arena.observations.inputs import ObservationInputs
from arena.observations.observations import PER_METRE, EntityFeatures, Feature, nearby, scalar, seen, vector
from arena.scene.ball import Ball
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array, library

MAX_PLAYERS = 6
"""The number of entity rows for players. Unused rows are masked, so the shape is the same for any team size."""
MARKERS = ("self", "mate", "opponent", "ball", "object")
"""The kinds of entity."""
HALF_BODY = 0.55  # metres along the spine, to either side of the pelvis
_BERTH = 0.55  # metres that a run-up keeps from the ball, until it is behind it
_CHASE_SPEED = 2.0  # m/s at which a player is assumed to run to the ball
_FORESIGHT = 0.8  # the most seconds ahead for which a rolling ball's position is predicted

Planar = Float[Array, "players 2"]


class Bodies(NamedTuple):
    """The bodies that may be in each player's way, whether they are upright or lying."""

    centre: Float[Array, "players others 2"]
    lean: Float[Array, "players others 2"]
    """The horizontal part of the direction from feet to head."""

    @classmethod
    def at(cls, position: Float[Array, "bodies 3"], orientation: Float[Array, "bodies 4"], rows: Array) -> "Bodies":
        """Selects the bodies for each player.

        Each of `rows` holds the indices of the bodies that one player considers.
        """
        up = library(position).zeros_like(position) + np.array([[0, 0, 1]], np.float32)
        return cls(position[rows, :2], frames.rotate(orientation, up)[rows, :2])

    def nearest(self, xy: Planar) -> Planar:
        """Returns the offset from each place to the nearest point on the spine of any of the bodies."""
        xp = library(xy)
        offsets = self.centre - xy[:, None]
        along = -(offsets * self.lean).sum(axis=-1) / xp.maximum((self.lean**2).sum(axis=-1), 1e-6)
        offsets = offsets + self.lean * xp.clip(along, -HALF_BODY, HALF_BODY)[..., None]
        return offsets[np.arange(len(xy)), xp.argmin(frames.length(offsets), axis=1)]


def run_up(xy: Planar, ball: Ball, aim: Planar) -> Planar:
    """Returns the direction to move in, so as to run through the ball along `aim`.

    If the player is on the wrong side of the ball, the direction leads around it.
    """
    xp = library(xy)
    offset = ball.position[None, :2] - xy
    offset = offset + ball.velocity[None, :2] * xp.minimum(frames.length(offset) / _CHASE_SPEED, _FORESIGHT)[:, None]
    cos, sin = frames.to_heading(aim, offset).T
    tangent = xp.arcsin(_BERTH / xp.maximum(frames.length(offset), _BERTH))
    return frames.from_heading(frames.direction(offset), frames.unit(xp.clip(xp.arctan2(sin, cos), -tangent, tangent)))


def shot(players: Players, ball: Ball, goal: Float[Array, "players 2"], others: Bodies) -> list[Feature]:
    """Describes how to send the ball in the direction `goal`, and which bodies are in the way."""
    place = ball.position[None, :2] + 0 * goal
    return [
        vector("shot.goal", frames.to_heading(players.heading, goal)),
        vector("shot.run_up", frames.to_heading(players.heading, run_up(players.xy, ball, goal))),
        *nearby("body", players, others.nearest(players.xy)),
        *nearby("body_to_ball", players, others.nearest(place)),
    ]


def match_left(inputs: ObservationInputs) -> Float[Array, ""]:
    """The share of the longest possible match that is left to play."""
    episode_seconds = inputs.rules["seconds"]
    seconds = inputs.seconds_after + inputs.time_left * episode_seconds
    return seconds / (inputs.rules["match_seconds"] + episode_seconds)


def features(inputs: ObservationInputs) -> list[Feature]:
    """What each soccer player observes besides its own body. These features describe only the nearest opponent."""
    players = inputs.players
    field = Field.of(inputs)
    assert field.ball is not None
    assert inputs.lead is not None
    xp = library(players.xy)
    count = len(field.teams)
    goal = field.forward * np.float32(field.line)
    gaps = frames.length(players.xy[:, None] - players.xy[None])
    nearest = xp.argmin(xp.where(field.rivals, gaps, np.inf), axis=1)
    others = np.nonzero(~np.eye(count, dtype=bool))[1].reshape(count, -1)
    return [
        *on_field(players, field, nearest),
        seen("opponent.motion", players, players.velocity[nearest, :2]),
        seen("goal.offset", players, goal - players.xy),
        seen("goal.from_ball", players, frames.direction(goal - field.ball.position[None, :2])),
        *shot(players, field.ball, field.to_net, Bodies.at(players.position, players.orientation, others)),
        scalar("score.lead", inputs.lead / 2),
        scalar("score.time_left", xp.full(count, match_left(inputs))),
    ]


def entities(inputs: ObservationInputs) -> EntityFeatures:
    """Describes the ball, the two goals and the players as a set, so that one network can read any number of them.

    Each player sees every row from where it stands. The entry `place` is in its team's frame, whose +X is the direction
    of attack, so both teams see the same game.
    """
    players = inputs.players
    field = Field.of(inputs)
    assert field.ball is not None
    xp = library(players.xy)
    count = len(field.teams)
    goals = np.array([[field.line, 0, 0], [-field.line, 0, 0]], np.float32)
    position = xp.concatenate([field.ball.position[None], goals, players.position])
    velocity = xp.concatenate([field.ball.velocity[None], 0 * goals, players.velocity])
    heading = xp.concatenate([np.zeros((3, 2), np.float32), players.heading])
    out = xp.concatenate([np.zeros(3, bool), field.out]).astype(np.float32)
    kinds = np.where(np.eye(count, dtype=bool), "self", np.where(field.rivals, "opponent", "mate"))
    kinds = np.hstack([np.tile(["ball", "object", "object"], (count, 1)), kinds])
    # There is one row for each pair of an observing player and an observed entity.
    looker, observed = (index.ravel() for index in np.indices(kinds.shape))
    facing = players.heading[looker]
    offset = (position[observed] - players.position[looker]) * PER_METRE
    columns: list[Feature] = [
        *(scalar(f"is.{marker}", (kinds.ravel() == marker).astype(np.float32)) for marker in MARKERS),
        vector("offset", frames.to_heading(facing, offset)),
        scalar("distance", frames.length(offset[:, :2])),
        vector("velocity", frames.to_heading(facing, velocity[observed] * PER_METRE)),
        vector("heading", frames.to_heading(facing, heading[observed])),
        vector("place", frames.to_heading(xp.asarray(field.forward[looker]), position[observed, :2] / field.line)),
        scalar("out", out[observed]),
    ]
    values = xp.concatenate([feature.values for feature in columns], axis=1).reshape(*kinds.shape, -1)
    padding = ((0, 0), (0, MAX_PLAYERS - count))
    signs = {name: sign for feature in columns for name, sign in feature.signs.items()}
    return EntityFeatures(signs, xp.pad(values, (*padding, (0, 0))), xp.pad(xp.ones(kinds.shape, bool), padding))
