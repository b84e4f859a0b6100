"""Small operations on pytrees."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

T = TypeVar("T")


def select(condition: Array, if_true: T, if_false: T) -> T:
    """`jnp.where` on every leaf, with `condition` lined up against the leading axes."""

    def where(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(where, if_true, if_false)


def take(tree: T, index: object) -> T:
    """Indexes every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def repeat(tree: T, *shape: int) -> T:
    """Copies of every leaf, along new leading axes."""
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*shape, *leaf.shape)), tree)


def stack(trees: Sequence[T]) -> T:
    """One tree, with a row in every leaf for each of these."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def split_axis(tree: T, parts: int) -> T:
    """Undoes `merge_axes`, given the length of the first axis."""
    return jax.tree.map(lambda leaf: leaf.reshape(parts, len(leaf) // parts, *leaf.shape[1:]), tree)


def merge_axes(tree: T) -> T:
    """Joins the first two axes of every leaf."""
    return jax.tree.map(lambda leaf: leaf.reshape(leaf.shape[0] * leaf.shape[1], *leaf.shape[2:]), tree)
