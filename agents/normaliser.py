"""Running means and deviations, kept by Brax's statistics, whose count has 64 bits."""

import contextlib
import io
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from arena import trees
from arena.protocol import Mirror

# Brax imports MJX, which complains on standard output when Warp is absent.
with contextlib.redirect_stdout(io.StringIO()):
    from brax.training.acme import running_statistics

Normaliser: TypeAlias = running_statistics.RunningStatisticsState

_LEAST_STD = 0.02  # so that a feature that has hardly moved doesn't explode when it does
_CLIP = 10.0


def create(mean: Float[Array, "..."], std: Float[Array, "..."], count: int = 0) -> Normaliser:
    """Statistics that weigh `mean` and `std` as if `count` samples had shown them."""
    blank = running_statistics.init_state(mean)
    return blank.replace(
        mean=mean,
        std=std,
        summed_variance=std**2 * float(count),
        count=blank.count + jnp.uint32(count),
        std_eps=jnp.zeros((), jnp.float32),
    )


def update(
    normaliser: Normaliser,
    samples: Float[Array, "samples ..."],
    valid: Bool[Array, " samples"],
    axis_name: str | None = None,
    mirror: Mirror | None = None,
) -> Normaliser:
    """Takes in the valid samples. With `mirror`, each counts half as itself and half as its image."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):  # Brax relies on both
        updated = running_statistics.update(
            normaliser, samples, weights=valid.astype(jnp.float32), std_min_value=_LEAST_STD, pmap_axis_name=axis_name
        )
    count = updated.count.hi.astype(jnp.float32) * 2.0**32 + updated.count.lo.astype(jnp.float32)
    if mirror is not None:
        mean = (updated.mean + mirror(updated.mean)) / 2
        spread = updated.summed_variance + count * (updated.mean - mean) ** 2
        spread = (jnp.abs(spread) + jnp.abs(mirror(spread))) / 2
        updated = updated.replace(
            mean=mean, summed_variance=spread, std=jnp.maximum(jnp.sqrt(spread / count), _LEAST_STD)
        )
    return trees.select(count > 0, updated, normaliser)


def normalise(
    x: Float[Array, "*batch n"], mean: Float[Array, " n"], std: Float[Array, " n"]
) -> Float[Array, "*batch n"]:
    with jax.numpy_rank_promotion("allow"):
        return jnp.clip((x - mean) / std, -_CLIP, _CLIP)
