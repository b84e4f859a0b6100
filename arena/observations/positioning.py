"""Divides the work of a soccer team: the player who is best placed goes for the ball, and the others cover."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from arena.observations.field import Field
from arena.observations.inputs import ObservationInputs
from arena.observations.observations import Feature, scalar, vector
from arena.observations.soccer import Planar
from arena.utils import frames
from arena.utils.arrays import Array, library

_FORESIGHT = 0.4  # seconds ahead for which the ball's position is predicted
_BEHIND = 0.6  # metres from the ball to the place from which a player kicks it
_GETTING_UP = 6.0  # metres that a player could run while it gets up from flat on the floor
_UP = 0.85  # the share of its standing height above which a pelvis needs no time to get up
_SPACING = 2.2  # metres from the ball to the first player who covers, and from that player to the second
_FROM_GOAL = 0.5  # metres, the least distance from the middle of the goal line at which a player covers
_HORIZON = 1.0  # metres, past which all places look equally far


class Cover(NamedTuple):
    """The players who cover stand one behind another, on the line from the ball to their own goal."""

    is_covering: Bool[Array, " players"]
    offset: Planar
    """The offset from each covering player to its place, cut to a length of 1 m. It is zero for the other players."""

    @classmethod
    def of(cls, inputs: ObservationInputs) -> "Cover":
        players = inputs.players
        field = Field.of(inputs)
        assert field.ball is not None
        xp = library(players.xy)
        ball = field.ball.position[None, :2] + _FORESIGHT * field.ball.velocity[None, :2]
        lowness = xp.maximum(_UP - players.position[:, 2] / inputs.joint_layout.heights, 0.0)
        effort = frames.length(ball - _BEHIND * field.to_net - players.xy) + _GETTING_UP * lowness
        is_better_placed = ~field.rivals & (effort[None] < effort[:, None])
        rank = is_better_placed.sum(axis=1).astype(np.float32)
        goal = -field.forward * np.float32(field.line)
        from_goal = xp.maximum(frames.length(ball - goal) - _SPACING * rank, _FROM_GOAL)
        offset = goal + frames.direction(ball - goal) * from_goal[:, None] - players.xy
        offset = offset / xp.maximum(frames.length(offset) / _HORIZON, 1.0)[:, None]
        return cls(rank > 0, xp.where(rank[:, None] > 0, offset, 0.0))


def features(inputs: ObservationInputs) -> list[Feature]:
    """Says whether each player should cover, and where."""
    cover = Cover.of(inputs)
    return [
        scalar("cover.wanted", cover.is_covering.astype(np.float32)),
        vector("cover.offset", inputs.players.to_heading(cover.offset)),
    ]
