"""The places from which a camera can show a scene."""

import contextlib
import math
from typing import Any

import mujoco

from arena.utils.errors import DohyoError

_PRESETS: dict[str, dict[str, Any]] = {
    "side": {},
    "behind": {"turn": -70, "elevation": -22},  # It is a little to one side, so that no player hides the other.
    "top": {"azimuth": 90, "elevation": -90, "distance_scale": 1.8},
}
_FARTHEST = 100  # metres


def parse(camera: str, mjcf: str) -> dict[str, Any]:
    """Returns the fields of the worker's `View` that `camera` stands for."""
    if (preset := camera.strip().lower()) in _PRESETS:
        return _PRESETS[preset]
    with contextlib.suppress(ValueError):
        match [float(part) for part in camera.split(",")]:
            case [azimuth, elevation] if math.isfinite(azimuth) and abs(elevation) <= 90:
                return {"azimuth": azimuth, "elevation": elevation}
            case [azimuth, elevation, far] if math.isfinite(azimuth) and abs(elevation) <= 90 and 0 < far <= _FARTHEST:
                return {"azimuth": azimuth, "elevation": elevation, "distance": far}
    own = [each.name for each in mujoco.MjSpec.from_string(mjcf).cameras if each.name]
    if camera in own:
        return {"name": camera}
    raise DohyoError(
        f"There is no camera {camera!r}. Choose from {', '.join([*_PRESETS, *own])}, or give AZIMUTH,ELEVATION in"
        f" degrees and optionally a distance, as in 45,-20,6. The elevation is from -90 to 90, and the distance is up"
        f" to {_FARTHEST} m."
    )
