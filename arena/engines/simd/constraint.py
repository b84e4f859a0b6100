"""The form that all constraints take for the solver: slots of one size.

A slot has three rows of the Jacobian and four forces. A contact fills one: its rows are its normal and its two
tangents times the friction coefficient, and its forces act along the four edges of its friction pyramid. Up to three
joint limits or friction losses share one, with rows that are chosen so that the first three edges are those three.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from arena.engines.simd import lanes

ROWS, EDGES = 3, 4
UNBOUNDED = 1e30  # newtons. Unlike infinity, it can be multiplied by zero.
PerEdge = Float[Array, "... 4 worlds"]


class Slot(NamedTuple):
    jacobian: Float[Array, "nv 3 worlds"]
    spring: PerEdge
    """The reference acceleration is this, less `damping` times the velocity."""
    damping: PerEdge
    regulariser: PerEdge
    lower: PerEdge
    """The least force. An edge whose least and most are both zero is not in use."""
    upper: PerEdge


def edges_of(normal: Any, first: Any, second: Any) -> list[Any]:
    return [normal + first, normal - first, normal + second, normal - second]


def to_edges(rows: Float[Array, "... 3 worlds"]) -> PerEdge:
    return lanes.vector(*edges_of(*lanes.components(rows)))


def to_rows(forces: PerEdge) -> Float[Array, "... 3 worlds"]:
    """The transpose of `to_edges`."""
    a, b, c, d = lanes.components(forces)
    return lanes.vector(a + b + c + d, a - b, c - d)


def select(is_first: Bool[Array, " worlds"], first: Slot, second: Slot) -> Slot:
    return jax.tree.map(lambda a, b: jnp.where(is_first, a, b), first, second)
