"""Sums and means over samples that may be spread across devices."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

T = TypeVar("T")


def across_devices(tree: T, axis_name: str | None) -> T:
    """Sums a pytree over all devices."""
    return tree if axis_name is None else jax.lax.psum(tree, axis_name)


def per_valid(sums: T, valid: Bool[Array, "..."], axis_name: str | None) -> T:
    """Turns each device's sums over its valid samples into means over the valid samples of all devices."""
    sums, count = across_devices((sums, jnp.sum(valid, dtype=jnp.float32)), axis_name)
    return jax.tree.map(lambda total: total / jnp.maximum(count, 1.0), sums)


def mean_where(x: Array, valid: Bool[Array, "..."], axis_name: str | None) -> Array:
    return per_valid(jnp.sum(x, where=valid), valid, axis_name)


def variance_where(x: Array, valid: Bool[Array, "..."], axis_name: str | None) -> Array:
    return mean_where((x - mean_where(x, valid, axis_name)) ** 2, valid, axis_name)
