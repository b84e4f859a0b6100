"""A performer's motion in terms of the humanoid's parts, before it is fitted to the humanoid's joints."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from arena.utils import frames

X, Y, Z = np.eye(3)


class Capture(NamedTuple):
    """What the reader of a motion format returns. Z is up.

    Each part's rotation is relative to the pose in which the body faces +X and stands straight with its arms down.
    """

    fps: float
    rotations: dict[str, Rotation]
    positions: dict[str, Float[np.ndarray, "frames 3"]]
    """The positions of the root and of the limbs' parts, in units of the performer's leg length."""
    loop: bool
    found: dict[str, Any]
    """What the reader detected about the file, such as its up axis."""


def swing(start: np.ndarray, end: np.ndarray) -> Rotation:
    """Returns the smallest rotation that turns each row of `start` into the direction of that row of `end`."""
    start = frames.direction(start)
    end = frames.direction(end)
    axis = np.cross(start, end)
    angle = np.arctan2(frames.length(axis), np.sum(start * end, axis=-1))
    return Rotation.from_rotvec(frames.direction(axis) * angle[..., None])


def tidy_rate(fps: float) -> float:
    """Rounds a frame rate that is nearly a whole number, since files give the frame time to only a few digits."""
    return float(round(fps)) if abs(fps / round(fps) - 1) < 1e-3 else fps
