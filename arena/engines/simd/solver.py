"""MuJoCo's dual problem, solved by accelerated projected gradient descent.

The forces f minimise ½ fᵀ(A + R) f + fᵀb within their bounds, where A = J M⁻¹ Jᵀ = YᵀY and Y = T Jᵀ.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from arena.engines.simd import lanes
from arena.engines.simd.constraint import ROWS, edges_of, to_edges, to_rows
from arena.engines.simd.lanes import as_one_kernel, constant, dot, inner, store, sum_over, total

PerEdge = Float[Array, "slots 4 worlds"]
PerRow = Float[Array, "slots 3 worlds"]
Gram = Float[Array, "slots slots 3 3 worlds"]
"""A, between the rows of each two slots."""
_STEP = 1.2  # over the bound on the curvature. With momentum, a step of 4/3 diverges.


class Problem(NamedTuple):
    whitened: Float[Array, "slots nv 3 worlds"]
    """Y."""
    bias: PerEdge
    """The acceleration without constraints, less the reference acceleration."""
    regulariser: PerEdge
    lower: PerEdge
    upper: PerEdge


def solve(problem: Problem, iterations: int) -> PerRow:
    """The force along each row."""
    gram = lanes.gram(problem.whitened)
    step = _step_sizes(gram, problem)
    return store(to_rows(as_one_kernel(functools.partial(_descend, iterations), gram, step, *problem[1:])))


def _step_sizes(gram: Gram, problem: Problem) -> PerEdge:
    """Once A + R is scaled to a unit diagonal, the absolute sum of each row bounds the curvature along that force."""
    slots = np.arange(len(gram))
    half = store(to_edges(gram))
    own = store(half[slots, slots])
    diagonal = inner(own, constant(edges_of(*np.eye(ROWS))).swapaxes(0, 1)[None], axis=1) + problem.regulariser
    scale = store(jnp.where(problem.upper > problem.lower, lax.rsqrt(diagonal + 1e-12), 0.0))

    def terms(rows: Array, weights: Array) -> Iterator[Array]:
        edges = zip(edges_of(*jnp.unstack(rows, axis=1)), weights, strict=True)
        return (jnp.abs(entries) * weight for entries, weight in edges)

    sums = sum_over(terms, half, scale)
    return store(_STEP * scale / (sums + problem.regulariser * scale + 1e-12))


def _descend(
    iterations: int, gram: Gram, step: PerEdge, bias: PerEdge, regulariser: PerEdge, lower: PerEdge, upper: PerEdge
) -> PerEdge:
    """Nesterov's method. Where a step goes uphill, the world's momentum starts afresh (O'Donoghue and Candès, 2015)."""

    def iterate(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        forces, lookahead, since_restart = carry
        pushes = store(to_rows(lookahead))
        response = sum_over(lambda block, push: [inner(block, push[None, :, None], axis=1)], gram, pushes)
        gradient = store(to_edges(store(response)) + regulariser * lookahead + bias)
        better = store(jnp.clip(lookahead - step * gradient, lower, upper))
        slope = total(store(dot(gradient, better - forces)))
        since_restart = store(jnp.where(slope > 0, 0.0, since_restart + 1))
        return better, better + since_restart / (since_restart + 3) * (better - forces), since_restart

    zeros = jnp.zeros_like(bias)
    return lax.fori_loop(0, iterations, iterate, (zeros, zeros, zeros[0, 0] - 1))[0]


def whitened_force(problem: Problem, forces: PerRow) -> Float[Array, "nv worlds"]:
    """Y f."""
    return store(sum_over(lambda rows, force: [dot(rows, force)], problem.whitened, forces))
