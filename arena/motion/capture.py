"""A performer's motion in the body's own terms, before it is held to the body's joints."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from arena.utils import frames

X, Y, Z = np.eye(3)


class Capture(NamedTuple):
    """Z is up. Each part's rotation is from the pose in which the body faces +X, straight and with its arms down."""

    fps: float
    rotations: dict[str, Rotation]
    positions: dict[str, Float[np.ndarray, "frames 3"]]
    """Of the root and the limbs' parts, in lengths of the performer's leg."""
    loop: bool
    found: dict[str, Any]
    """What was detected about the file."""


def swing(start: np.ndarray, end: np.ndarray) -> Rotation:
    """The least rotations that turn rows of directions into others."""
    start, end = frames.direction(start), frames.direction(end)
    axis = np.cross(start, end)
    angle = np.arctan2(frames.length(axis), np.sum(start * end, axis=-1))
    return Rotation.from_rotvec(frames.direction(axis) * angle[..., None])


def tidy_rate(fps: float) -> float:
    """A frame time has only so many digits."""
    return float(round(fps)) if abs(fps / round(fps) - 1) < 1e-3 else fps
