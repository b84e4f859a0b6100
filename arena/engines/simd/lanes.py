"""Arithmetic on arrays whose last axis is the worlds, so that each world has one lane of a vector register.

The axis before the worlds holds a vector's components. Short sums are written out term by term, because XLA's CPU back
end vectorises those and not its own reductions. An accelerator takes the longer sums as reductions.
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

_SHORT_SUM = 6  # terms. Written out, such a sum fuses with its neighbours, where a reduction may need its own kernel.
_barrier = jax.jit(lax.optimization_barrier)


def on_cpu() -> bool:
    """Whether the program that is being traced takes the form that suits a CPU. Either form runs on any device."""
    return jax.default_backend() == "cpu"


def store(x: Array) -> Array:
    """`x` itself, which XLA computes once and stores, where it would otherwise recompute it for every reader.

    XLA removes an `optimization_barrier` before it fuses loops for a CPU. It doesn't fuse across a call that it may not
    inline, so the barrier is put in one. The call copies nothing, and needs no flag in the user's environment.
    """
    if not on_cpu():
        return x
    with set_xla_metadata(inlineable="false"):
        return _barrier(x)


def as_one_kernel(function: Callable[..., T], *arguments: Array) -> T:
    """Calls a loop of small steps, which XLA then compiles for a CPU as a whole, and doesn't dispatch step by step.

    This is what XLA does by itself with the smallest loops. It suits only plain arithmetic on the arguments: XLA aborts
    if it is asked to treat larger stages, which read constant tables, in this way.
    """
    if not on_cpu():
        return function(*arguments)
    with set_xla_metadata(inlineable="false", xla_cpu_small_call="true"):
        return jax.jit(function)(*arguments)


def constant(values: Any) -> Column:
    """Values of the model, with a last axis that broadcasts over the worlds."""
    return np.asarray(values, np.float32)[..., None]


def total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def sum_over(terms: Callable[..., Iterable[Array]], *arrays: Array) -> Array:
    """The sum of all the terms that the function gives for each row of the arrays."""
    if on_cpu():
        return total(term for rows in zip(*arrays, strict=True) for term in terms(*rows))
    return jax.vmap(lambda *rows: total(terms(*rows)))(*arrays).sum(axis=0)


def inner(a: Array, b: Array, axis: int = 0) -> Array:
    """The sum of the products along one axis. The other axes broadcast."""
    if on_cpu() or a.shape[axis] <= _SHORT_SUM:
        return total(map(operator.mul, jnp.unstack(a, axis=axis), jnp.unstack(b, axis=axis)))
    return jax.vmap(operator.mul, axis)(a, b).sum(axis=0)


def gram(rows: Float[Array, "slots length 3 worlds"]) -> Float[Array, "slots slots 3 3 worlds"]:
    """The dot product of every two rows."""
    if on_cpu():
        return store(total(y[:, None, :, None] * y[None, :, None] for y in jnp.unstack(rows, axis=1)))
    return jnp.einsum("aniw,bnjw->abijw", rows, rows)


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
    if _gathers_slowly():
        is_picked = row == np.arange(len(x), dtype=np.int32)[:, None, None]
        return jnp.where(jnp.expand_dims(is_picked, range(2, x.ndim)), x[:, None], 0.0).sum(axis=0)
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


def read_table(table: np.ndarray, index: Int[Array, "... worlds"], axis: int) -> Array:
    """Like `np.take`, for a matrix of finite constants."""
    if not _gathers_slowly():
        return jnp.asarray(table).at[(slice(None),) * axis + (index,)].get(mode="promise_in_bounds")
    found = jax.nn.one_hot(index, table.shape[axis]) @ np.moveaxis(table, axis, 0)
    return jnp.moveaxis(found, -1, 0) if axis else found


def _gathers_slowly() -> bool:
    """A TPU gathers one index at a time, so it compares each world's index with all rows instead."""
    return jax.default_backend() == "tpu"


def look_up(columns: T, row: Int[Array, "... worlds"]) -> T:
    """Each world's row of a table, which is a pytree of NumPy columns. A column of one value costs nothing."""
    leaves, structure = jax.tree.flatten(columns)
    flat = np.concatenate([np.reshape(leaf, (len(leaf), -1)).T for leaf in leaves]).astype(np.float32)
    varies = np.ptp(flat, axis=1) > 0
    found = iter(store(read_table(flat[varies], row, axis=1)) if varies.any() else ())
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
