"""Arithmetic on arrays whose last axis is the worlds, so that each world has one lane of a vector register.

The axis before the worlds holds a vector's components. Short sums are written out term by term, because XLA's CPU back
end vectorises those and not its own reductions.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float, Int

T = TypeVar("T")
Vector = Float[Array, "... 3 worlds"]
Column: TypeAlias = Any
"""A NumPy array of the model's constants, or the JAX array that `look_up` makes of it."""

_barrier = jax.jit(lax.optimization_barrier)


def store(x: Array) -> Array:
    """`x` itself, which XLA computes once and stores, where it would otherwise recompute it for every reader.

    XLA removes an `optimization_barrier` before it fuses loops for a CPU. It doesn't fuse across a call that it may not
    inline, so the barrier is put in one. The call copies nothing, and needs no flag in the user's environment.
    """
    if jax.default_backend() != "cpu":
        return x
    with set_xla_metadata(inlineable="false"):
        return _barrier(x)


def as_one_kernel(function: Callable[..., T], *arguments: Array) -> T:
    """Calls a loop of small steps, which XLA then compiles for a CPU as a whole, and doesn't dispatch step by step.

    This is what XLA does by itself with the smallest loops. It suits only plain arithmetic on the arguments: XLA aborts
    if it is asked to treat larger stages, which read constant tables, in this way.
    """
    if jax.default_backend() != "cpu":
        return function(*arguments)
    with set_xla_metadata(inlineable="false", xla_cpu_small_call="true"):
        return jax.jit(function)(*arguments)


def constant(values: Any) -> Column:
    """Values of the model, with a last axis that broadcasts over the worlds."""
    return np.asarray(values, np.float32)[..., None]


def total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def inner(a: Array, b: Array, axis: int = 0) -> Array:
    """The sum of the products along one axis. The other axes broadcast."""
    return total(map(operator.mul, jnp.unstack(a, axis=axis), jnp.unstack(b, axis=axis)))


def dot(a: Array, b: Array) -> Array:
    return inner(a, b, axis=-2)


def components(vector: Array) -> tuple[Array, ...]:
    return jnp.unstack(vector, axis=-2)


def vector(*parts: Array | float) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*parts), axis=-2)


def cross(a: Vector, b: Vector) -> Vector:
    (ax, ay, az), (bx, by, bz) = components(a), components(b)
    return vector(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)


def length(a: Array) -> Array:
    """It is never quite zero, so that it can be divided by and has a derivative."""
    return jnp.sqrt(dot(a, a) + 1e-20)


def unit(a: Array) -> Array:
    return a / length(a)[..., None, :]


def sine_and_cosine(angle: Array) -> tuple[Array, Array]:
    """Taylor series, which reach float32's precision within π/2 of zero. XLA doesn't vectorise its own sine."""
    square = angle * angle
    sine = cosine = jnp.ones_like(angle)
    for order in range(12, 0, -2):
        sine = 1 - square * sine * (1 / (order * (order + 1)))
        cosine = 1 - square * cosine * (1 / (order * (order - 1)))
    return angle * sine, cosine


def transform(matrix: Float[Array, "... rows columns worlds"], a: Float[Array, "... columns worlds"]) -> Array:
    return dot(matrix, a[..., None, :, :])


def take(x: Array, rows: Any) -> Array:
    """The same rows in every world."""
    rows = np.asarray(rows, np.int32)
    if rows.ndim == 1 and len(rows) and (np.diff(rows) == 1).all():
        return lax.slice_in_dim(x, int(rows[0]), int(rows[-1]) + 1)
    return x.at[rows].get(mode="promise_in_bounds")


def pick(x: Float[Array, "rows ... worlds"], row: Int[Array, "picks worlds"]) -> Float[Array, "picks ... worlds"]:
    """Other rows in each world."""
    return store(jnp.take_along_axis(x, jnp.expand_dims(row, range(1, x.ndim - 1)), axis=0, mode="promise_in_bounds"))


def padded(groups: Sequence[Collection[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Lists of rows as one table of shape (longest, groups), and which of its entries are real."""
    longest = max(1, *map(len, groups))
    real = np.arange(longest)[:, None] < np.array([len(group) for group in groups])
    table = np.zeros(real.shape, np.int32)
    table.T[real.T] = [row for group in groups for row in group]
    return table, real


def sum_rows(x: Array, groups: Sequence[Collection[int]]) -> Array:
    """For each group, the sum of those rows of `x`."""
    table, real = padded(groups)
    weights = real.astype(np.float32).reshape(*real.shape, *[1] * (x.ndim - 1))
    return total(take(x, rows) * weight for rows, weight in zip(table, weights, strict=True))


def look_up(columns: T, row: Int[Array, "... worlds"]) -> T:
    """Each world's row of a table, which is a pytree of NumPy columns. A column of one value costs nothing."""
    leaves, structure = jax.tree.flatten(columns)
    flat = np.concatenate([np.reshape(leaf, (len(leaf), -1)).T for leaf in leaves]).astype(np.float32)
    varies = np.ptp(flat, axis=1) > 0
    found = iter(store(jnp.asarray(flat[varies]).at[:, row].get(mode="promise_in_bounds")) if varies.any() else ())
    entries = (
        next(found) if differs else jnp.full(row.shape, values[0]) for values, differs in zip(flat, varies, strict=True)
    )

    def rebuild(leaf: np.ndarray) -> Array:
        value = next(entries) if leaf.ndim == 1 else vector(*(next(entries) for _ in range(leaf.shape[1])))
        return value.astype({"f": np.float32, "b": bool}.get(leaf.dtype.kind, np.int32))

    return jax.tree.unflatten(structure, [rebuild(leaf) for leaf in leaves])


def as_constants(columns: T, rows: np.ndarray) -> T:
    """The same rows of a table in every world."""
    return jax.tree.map(lambda column: constant(column[rows]), columns)
