"""The players and things of a game as a set, so that one network can read any number of them.

Each player sees every row from where it stands, and in its team's frame, whose +X is the way that it attacks. So both
teams see the same game. Like `observations`, this works on NumPy's arrays and on JAX's.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from arena.observations.field import Field
from arena.observations.observations import PER_METRE, Feature, scalar, vector
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array, library

MARKERS = ("self", "mate", "opponent", "ball", "object")
MAX_PLAYERS = 6
"""Rows that there are for players. Those without one are masked, so the shape is the same for any team size."""


class Seen(NamedTuple):
    signs: dict[str, float]
    """As a `Feature`'s."""
    values: Float[Array, "players entities entries"]
    mask: Bool[Array, "players entities"]


def on_field(players: Players, field: Field) -> Seen:
    """The ball, the two goals, and then the players."""
    assert field.ball is not None
    xp, count = library(players.xy), len(field.teams)
    goals = np.array([[field.line, 0, 0], [-field.line, 0, 0]], np.float32)
    position = xp.concatenate([field.ball.position[None], goals, players.position])
    velocity = xp.concatenate([field.ball.velocity[None], 0 * goals, players.velocity])
    heading = xp.concatenate([np.zeros((3, 2), np.float32), players.heading])
    out = xp.concatenate([np.zeros(3, bool), field.out]).astype(np.float32)
    kinds = np.where(np.eye(count, dtype=bool), "self", np.where(field.rivals, "opponent", "mate"))
    kinds = np.hstack([np.tile(["ball", "object", "object"], (count, 1)), kinds])
    # One row for each pair of a player who looks and an entity that it sees.
    looker, seen = (index.ravel() for index in np.indices(kinds.shape))
    facing, offset = players.heading[looker], (position[seen] - players.position[looker]) * PER_METRE
    features: list[Feature] = [
        *(scalar(f"is.{marker}", (kinds.ravel() == marker).astype(np.float32)) for marker in MARKERS),
        vector("offset", frames.to_heading(facing, offset)),
        scalar("distance", frames.length(offset[:, :2])),
        vector("velocity", frames.to_heading(facing, velocity[seen] * PER_METRE)),
        vector("heading", frames.to_heading(facing, heading[seen])),
        vector("place", frames.to_heading(xp.asarray(field.forward[looker]), position[seen, :2] / field.line)),
        scalar("out", out[seen]),
    ]
    values = xp.concatenate([feature.values for feature in features], axis=1).reshape(*kinds.shape, -1)
    padding = ((0, 0), (0, MAX_PLAYERS - count))
    signs = {name: sign for feature in features for name, sign in feature.signs.items()}
    return Seen(signs, xp.pad(values, (*padding, (0, 0))), xp.pad(xp.ones(kinds.shape, bool), padding))
