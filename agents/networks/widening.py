"""Gives dense layers more units without changing what the network computes."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from agents.networks.network import Params


def places(old: int, new: int) -> np.ndarray:
    """For each of the `new` units, the index of the old unit that it copies, or -1.

    Mirror symmetry pairs units first with last, so the old ones stay at the two ends and the new ones go between them.
    A middle unit is its own partner. It stays in the middle, as two copies if the new width is even.
    """
    half = old // 2
    result = np.full(new, -1)
    result[:half] = np.arange(half)
    result[new - half :] = np.arange(old - half, old)
    if old % 2:
        result[[(new - 1) // 2, new // 2]] = half
    return result


def widen(layer: Params, fresh: Params, inputs: np.ndarray, outputs: np.ndarray) -> Params:
    """The layer, with its inputs and outputs at the given places.

    Old units ignore new inputs, and share a weight between the copies of an input. New units take the `fresh` weights,
    so they differ from each other and can learn.
    """
    copies = np.sum(inputs[:, None] == inputs[None], axis=1)
    share = np.where(inputs >= 0, 1 / copies, 0.0).astype(np.float32)

    def keep(old: Array, new: Array) -> Array:
        return jnp.where(np.broadcast_to(outputs >= 0, new.shape), old[..., outputs], new)

    kernel = layer["kernel"][inputs] * share[:, None]
    return {"kernel": keep(kernel, fresh["kernel"]), "bias": keep(layer["bias"], fresh["bias"])}
