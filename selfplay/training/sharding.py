"""Runs a function on each device's share of its arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding

T = TypeVar("T")


def call_sharded(function: Callable[..., T], mesh: Mesh, in_specs: Any, out_specs: Any, *args: Any) -> T:
    """Calls `function` under `shard_map`, and lets no empty array enter that, since JAX 0.11 would crash on it.

    Each device makes its own empty arguments, and the inner `jit` keeps the function's constants inside.
    """
    leaves, structure = jax.tree.flatten(args)
    specs = jax.tree.leaves(jax.tree.broadcast(in_specs, args))
    empty = {
        index: (NamedSharding(mesh, specs[index]).shard_shape(leaf.shape), leaf.dtype)
        for index, leaf in enumerate(leaves)
        if not jnp.size(leaf)
    }

    @jax.jit
    def on_one_device(*shards: Any) -> T:
        filled = [jnp.zeros(*empty[index]) if index in empty else shard for index, shard in enumerate(shards)]
        return function(*jax.tree.unflatten(structure, filled))

    # MJX and the callback don't say how their values vary across devices, so reductions are explicit.
    sharded = jax.shard_map(on_one_device, mesh=mesh, in_specs=tuple(specs), out_specs=out_specs, check_vma=False)
    return sharded(*(None if index in empty else leaf for index, leaf in enumerate(leaves)))
