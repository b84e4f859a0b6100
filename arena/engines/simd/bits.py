"""Sets of small numbers, as one bit for each number in every world."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from arena.engines.simd.lanes import store, total

Bits = Int[Array, "words worlds"]
WORD = 32


def pack(members: Bool[Array, "numbers worlds"]) -> Bits:
    """`members` has a multiple of `WORD` rows."""
    whole = members.reshape(-1, WORD, members.shape[-1])
    return store(total(flag.astype(np.int32) << place for place, flag in enumerate(jnp.unstack(whole, axis=1))))


def count(words: Bits) -> Int[Array, " worlds"]:
    return total(lax.population_count(words))


def pop(words: Bits) -> tuple[Int[Array, " worlds"], Bits]:
    """The smallest member, and the set without it. An empty set gives zero."""
    starts = WORD * np.arange(len(words), dtype=np.int32)[:, None]
    beyond = WORD * len(words)
    lowest = store(jnp.where(words == 0, beyond, starts + lax.population_count(~words & (words - 1))))
    smallest = store(functools.reduce(jnp.minimum, lowest))
    return smallest % beyond, jnp.where(lowest == smallest, words & (words - 1), words)


def smallest(words: Bits, count: int) -> Int[Array, "count worlds"]:
    """What `count` calls of `pop` would give, all at once."""
    in_word = lax.population_count(words)
    before = jnp.cumsum(in_word, axis=0) - in_word
    shifts = np.arange(WORD - 1, -1, -1, dtype=np.int32)[:, None]
    up_to = before[:, None] + lax.population_count(words[:, None] << shifts[None])
    ranks = np.arange(count, dtype=np.int32)[:, None, None, None]
    return jnp.sum(up_to[None] <= ranks, axis=(1, 2), dtype=np.int32) % (WORD * len(words))
