"""What a player needs to see to get behind a ball and send it one way. It works on NumPy's arrays and on JAX's."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from arena.scene.ball import Ball
from arena.utils import frames
from arena.utils.arrays import Array, library

HALF_BODY = 0.55  # metres along the spine, to either side of the pelvis
_BERTH = 0.55  # metres that a run-up keeps from the ball, until it is behind it
_CHASE_SPEED, _FORESIGHT = 2.0, 0.8  # m/s, and the most seconds by which a rolling ball is led

Planar = Float[Array, "players 2"]


class Bodies(NamedTuple):
    """Those that may be in each player's way, upright or lying."""

    centre: Float[Array, "players others 2"]
    lean: Float[Array, "players others 2"]
    """The horizontal part of the direction from feet to head."""

    @classmethod
    def at(cls, position: Float[Array, "bodies 3"], orientation: Float[Array, "bodies 4"], rows: Array) -> "Bodies":
        """Each of `rows` has the indices of one player's others."""
        up = library(position).zeros_like(position) + np.array([[0, 0, 1]], np.float32)
        return cls(position[rows, :2], frames.rotate(orientation, up)[rows, :2])

    def nearest(self, xy: Planar) -> Planar:
        """From each place to the nearest point on any of the spines."""
        xp, offsets = library(xy), self.centre - xy[:, None]
        along = -(offsets * self.lean).sum(axis=-1) / xp.maximum((self.lean**2).sum(axis=-1), 1e-6)
        offsets = offsets + self.lean * xp.clip(along, -HALF_BODY, HALF_BODY)[..., None]
        return offsets[np.arange(len(xy)), xp.argmin(frames.length(offsets), axis=1)]


def run_up(xy: Planar, ball: Ball, aim: Planar) -> Planar:
    """The way to go now, so as to run through the ball along `aim`. From the wrong side, it leads around the ball."""
    xp, offset = library(xy), ball.position[None, :2] - xy
    offset = offset + ball.velocity[None, :2] * xp.minimum(frames.length(offset) / _CHASE_SPEED, _FORESIGHT)[:, None]
    cos, sin = frames.to_heading(aim, offset).T
    tangent = xp.arcsin(_BERTH / xp.maximum(frames.length(offset), _BERTH))
    return frames.from_heading(frames.direction(offset), frames.unit(xp.clip(xp.arctan2(sin, cos), -tangent, tangent)))
