"""Small operations on pytrees."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

T = TypeVar("T")


def select(condition: Array, if_true: T, if_false: T) -> T:
    """Applies `jnp.where` to every leaf, with `condition` broadcast along the leading axes."""

    def where(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(where, if_true, if_false)


def take(tree: T, index: object) -> T:
    """Indexes every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def repeat(tree: T, *shape: int) -> T:
    """Broadcasts every leaf along new leading axes of the given shape."""
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*shape, *leaf.shape)), tree)


def stack(trees: Sequence[T]) -> T:
    """Stacks trees of the same structure along a new leading axis."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def split_axis(tree: T, parts: int) -> T:
    """Splits the first axis of every leaf into `parts` equal parts. It is the inverse of `merge_axes`."""
    return jax.tree.map(lambda leaf: leaf.reshape(parts, len(leaf) // parts, *leaf.shape[1:]), tree)


def merge_axes(tree: T) -> T:
    """Joins the first two axes of every leaf."""
    return jax.tree.map(lambda leaf: leaf.reshape(leaf.shape[0] * leaf.shape[1], *leaf.shape[2:]), tree)
