"""Between arrays with the worlds first, as `vmap` gives them, and tiles of worlds on the last axis."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array

from arena.engines.simd.lanes import store
from arena.utils import trees

T = TypeVar("T")
Carry = TypeVar("Carry")
_CPU_TILE = 32  # worlds, whose arrays stay in a core's second-level cache


def width(worlds: int) -> int:
    """How many worlds a CPU's tile has."""
    return min(worlds, _CPU_TILE)


def fill_up(arrays: T, width: int) -> T:
    """Copies the last world until the last tile is full."""
    return jax.tree.map(lambda leaf: jnp.pad(leaf, ((0, -len(leaf) % width), (0, 0)), "edge"), arrays)


def scan(function: Callable[..., tuple[Carry, T]], width: int, carry: Carry, *arguments: Any) -> tuple[Carry, T]:
    """Calls `function(carry, *arguments)` on one tile after another. No array has more than two axes."""

    def worlds_last(leaf: Array) -> Array:
        return leaf if leaf.ndim == 1 else store(leaf.T)

    def on_tile(carry: Carry, tile: Any) -> tuple[Carry, T]:
        carry, results = function(carry, *jax.tree.map(worlds_last, tile))
        return carry, jax.tree.map(jnp.transpose, results)

    split = trees.split_axis(arguments, len(arguments[0]) // width)
    carry, results = jax.lax.scan(on_tile, carry, split)
    return carry, trees.merge_axes(results)


def map(function: Callable[..., T], width: int, *arguments: Any) -> T:
    """`scan`, with nothing to carry."""
    return scan(lambda _, *tile: (None, function(*tile)), width, None, *arguments)[1]


def merging_vmaps(function: Callable[..., T]) -> Callable[..., T]:
    """A function of worlds along the first axis, to which each `vmap` around it adds more worlds."""
    merging = custom_vmap(function)

    @merging.def_vmap
    def merge(size: int, is_mapped: Any, *arguments: Any) -> tuple[T, Any]:
        def spread(leaf: Array, mapped: bool) -> Array:
            return leaf if mapped else trees.repeat(leaf, size)

        worlds = trees.merge_axes(jax.tree.map(spread, list(arguments), is_mapped))
        results = trees.split_axis(merging(*worlds), size)
        return results, jax.tree.map(lambda _: True, results)

    return merging
