"""Running means and standard deviations.

Brax has an equivalent, but importing it loads MJX and Warp, which takes seconds.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from agents.networks.reductions import across_devices
from arena.mdp.protocol import Mirror

_LEAST_STD = 0.02  # This floor keeps a nearly constant feature from becoming huge when it does change.
CLIP = 10.0


class Normaliser(struct.PyTreeNode):
    mean: Float[Array, "..."]
    variance: Float[Array, "..."]
    count: Float[Array, ""]
    """The number of samples so far. It is a float, so it can't overflow.

    After 2²⁴ batches it stops growing, and the oldest samples start to lose weight.
    """

    @property
    def std(self) -> Float[Array, "..."]:
        return jnp.maximum(jnp.sqrt(self.variance), _LEAST_STD)


def create(mean: Float[Array, "..."], std: Float[Array, "..."], count: int = 0) -> Normaliser:
    """A normaliser that treats `mean` and `std` as the statistics of `count` earlier samples."""
    return Normaliser(mean, std**2, jnp.float32(count))


def update(
    normaliser: Normaliser,
    samples: Float[Array, "samples ..."],
    valid: Bool[Array, " samples"],
    axis_name: str | None = None,
    mirror: Mirror | None = None,
) -> Normaliser:
    """Adds the valid samples. With `mirror`, each counts half as itself and half as its mirror image."""
    count = across_devices(jnp.sum(valid, dtype=jnp.float32), axis_name)

    def average(values: Array) -> Array:
        total = jnp.sum(values, axis=0, where=jnp.expand_dims(valid, range(1, values.ndim)))
        return across_devices(total, axis_name) / jnp.maximum(count, 1.0)

    mean = average(samples)
    variance = average((samples - mean[None]) ** 2)
    if mirror is not None:
        mean, variance = _blend(mean, variance, mirror(mean), jnp.abs(mirror(variance)), share=0.5)
    share = count / jnp.maximum(normaliser.count + count, 1.0)
    return Normaliser(*_blend(normaliser.mean, normaliser.variance, mean, variance, share), normaliser.count + count)


def _blend(
    mean: Array, variance: Array, new_mean: Array, new_variance: Array, share: Array | float
) -> tuple[Array, Array]:
    """The mean and variance of two populations together. The new population is the fraction `share` of the whole."""
    between = share * (1 - share) * (new_mean - mean) ** 2
    return (1 - share) * mean + share * new_mean, (1 - share) * variance + share * new_variance + between


def normalise(
    x: Float[Array, "*batch n"], mean: Float[Array, " n"], std: Float[Array, " n"]
) -> Float[Array, "*batch n"]:
    with jax.numpy_rank_promotion("allow"):
        return jnp.clip((x - mean) / std, -CLIP, CLIP)
