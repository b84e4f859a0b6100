"""Corrects the path of a robot's foot, so that it stands flat and still where it is planted, and swings clear."""

import numpy as np
import scipy.linalg
import scipy.ndimage
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from arena.motion.capture import Z, swing
from arena.utils import frames

# A foot is planted below the first value of each pair, and free above the second. Lengths are in leg lengths.
_PLANTED_SPEED = (0.35, 0.7)
_PLANTED_HEIGHT = (0.05, 0.09)
_FLAT_TILT = np.radians([8, 22])
_SWINGING_SPEED = (0.7, 2.0)
_SWING_HEIGHT = 0.03
_ROLLING = 0.01  # the difference in height over which the contact passes from the heel to the toe
_BLUR = 0.02  # seconds
_FADING = 0.3  # seconds over which a correction fades
_GRIP = 100.0  # how much more a planted foot's errors count than a change in the correction


def plant(
    ankle: Float[np.ndarray, "frames 3"], turn: Rotation, sole: np.ndarray, spheres: np.ndarray, fps: float
) -> tuple[Float[np.ndarray, "frames 3"], Rotation]:
    """Returns the corrected path of the ankle and rotation of the foot. The floor is at a height of 0.

    The heel and toe in `sole`, and the centres and radii in `spheres`, are those of a flat foot with its ankle at the
    origin. All lengths are in leg lengths.
    """

    def heights(turn: Rotation) -> np.ndarray:
        return ankle[:, 2] + (turn.inv().apply(Z) @ spheres[:, :3].T - spheres[:, 3]).min(axis=1)

    def blurred(values: np.ndarray) -> np.ndarray:
        return scipy.ndimage.gaussian_filter1d(values, _BLUR * fps, mode="nearest")

    ends = ankle + np.array([turn.apply(end) for end in sole])
    speed = blurred(frames.length(np.gradient(ends, axis=1)).min(axis=0) * fps)
    planted = blurred(np.interp(speed, _PLANTED_SPEED, (1, 0)) * np.interp(heights(turn), _PLANTED_HEIGHT, (1, 0)))
    levelling = swing(turn.apply(Z), Z)
    flatness = blurred(planted * np.interp(levelling.magnitude(), _FLAT_TILT, (1, 0)))
    turn = Rotation.from_rotvec(flatness[:, None] * levelling.as_rotvec()) * turn
    heel, toe = ankle + np.array([turn.apply(end) for end in sole])
    on_toe = np.interp(heel[:, 2] - toe[:, 2], (-_ROLLING, _ROLLING), (0, 1))[1:, None]
    slips = (on_toe * np.diff(toe, axis=0) + (1 - on_toe) * np.diff(heel, axis=0))[:, :2]
    grip = _GRIP * np.minimum(planted[1:], planted[:-1]) ** 2
    fading = np.full(len(ankle), (_FADING * fps) ** -2)
    pulls = np.diff(np.pad(grip[:, None] * slips, ((1, 1), (0, 0))), axis=0)
    shift = _smoothest(fading, 1 + grip, pulls)
    pressing = (_GRIP * planted) ** 2 * fading
    rise = _smoothest(fading + pressing, np.ones(len(grip)), -pressing * heights(turn))
    least = np.interp(speed, _SWINGING_SPEED, (0, _SWING_HEIGHT))
    rise += blurred(np.maximum(least - heights(turn) - rise, 0))
    return ankle + np.column_stack([shift, np.maximum(rise, -heights(turn))]), turn


def _smoothest(on_values: np.ndarray, on_steps: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Returns the x that minimises the weighted squares of its values and of its steps, minus twice `pulls` · x."""
    return scipy.linalg.solveh_banded([np.r_[0, -on_steps], on_values + np.r_[0, on_steps] + np.r_[on_steps, 0]], pulls)
