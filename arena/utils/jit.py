"""A `jax.jit` that tells classes apart.

JAX takes two dataclasses for the same pytree node if they have as many fields and equal static values. Their hashes
differ, so its caches confuse them only now and then. A function then runs code that was traced for the other class.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax

T = TypeVar("T")


def classes_in(tree: Any) -> tuple[type, ...]:
    """The class of every node of a pytree that isn't a leaf."""

    def walk(structure: jax.tree_util.PyTreeDef) -> Iterator[type]:
        if node := structure.node_data():
            yield node[0]
        for child in structure.children():
            yield from walk(child)

    return tuple(walk(jax.tree.structure(tree)))


def jit_by_class(function: Callable[..., T], static_argnums: int | None = None) -> Callable[..., T]:
    """Jits a function once for each combination of classes in its arguments."""

    @functools.lru_cache(maxsize=256)
    def jitted_for(classes: tuple[type, ...]) -> Callable[..., T]:
        # JAX keeps its traces by function, so each combination needs a function of its own.
        own = functools.wraps(function)(functools.partial(function))
        return jax.jit(own, static_argnums=static_argnums)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        return jitted_for(classes_in((args, kwargs)))(*args, **kwargs)

    return call
