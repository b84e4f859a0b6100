"""Small operations on pytrees."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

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


def by_path(tree: Any, name: str) -> dict[str, Any]:
    """Returns each leaf under the expression that reaches it from a tree called `name`."""
    return {name + jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def changes(before: Any, after: Any, name: str) -> Iterator[str]:
    """Describes each difference in structure, shape or type between two trees, which are called `name`."""
    old, new = by_path(before, name), by_path(after, name)
    yield from (f"{path} disappears" for path in old if path not in new)
    yield from (f"{path} appears" for path in new if path not in old)
    for path in filter(new.__contains__, old):
        was, now = (f"{jnp.result_type(leaf).name}{list(jnp.shape(leaf))}" for leaf in (old[path], new[path]))
        if was != now:
            yield f"{path} changes from {was} to {now}"
    structures: list[object] = [jax.tree.structure(before), jax.tree.structure(after)]
    if old.keys() == new.keys() and structures[0] != structures[1]:
        yield f"{name} changes from {structures[0]} to {structures[1]}"
