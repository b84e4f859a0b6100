"""The beat: phases that run from the start of an episode, by which a policy without a memory can time a movement."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from arena.observations.observations import Feature

PREFIX = "beat."
PERIODS = (0.5, 0.8, 1.2, 1.8, 2.7)  # seconds
_LAG = PERIODS[0] / 4  # seconds from one player's beat to the next one's, so that players don't move in unison


def times(seconds: Float[Array, ""], players: int) -> Float[Array, " players"]:
    """Returns each player's time on the beat, that many seconds into an episode."""
    return seconds + _LAG * np.arange(players, dtype=np.float32)


def features(seconds: Float[Array, " players"], periods: Sequence[float] = PERIODS) -> list[Feature]:
    """Returns the sine and the cosine of each period's phase."""
    return [
        Feature.scalar(f"{PREFIX}{round(1000 * period)}ms.{wave.__name__}", wave(2 * math.pi / period * seconds))
        for period in periods
        for wave in (jnp.sin, jnp.cos)
    ]
