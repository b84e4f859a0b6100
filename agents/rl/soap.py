"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas and others, 2024, arXiv:2409.11321).

Each weight matrix keeps running means of G Gᵀ and Gᵀ G, where G is its gradient. Adam runs on the gradient as seen in
their eigenvectors, in which its entries are nearly uncorrelated. Other parameters get plain Adam. Optax has no SOAP.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

_WIDEST = 1024  # A longer axis is not rotated, because its eigenvectors would cost more than they save.


class Axis(NamedTuple):
    covariance: Float[Array, "size size"]
    basis: Float[Array, "size size"]
    """Its columns approach the eigenvectors of `covariance`."""


class Moments(NamedTuple):
    """Adam's two moments of one parameter, in its rotated frame."""

    mean: Array
    square: Array
    rows: Axis | None
    columns: Axis | None


class SoapState(NamedTuple):
    updates: Int[Array, ""]
    moments: Any


def scale_by_soap(
    b1: float = 0.9, b2: float = 0.99, eps: float = 1e-8, refresh: int = 20, warmup: int = 200
) -> optax.GradientTransformation:
    """The bases start as the identity, and take one step of orthogonal iteration every `refresh` updates.

    The steps grow linearly to their full size over `warmup` updates. Until the bases are known, all weights move
    together, and full steps would ruin a policy that is already trained.
    """

    def init(params: Any) -> SoapState:
        return SoapState(jnp.zeros((), jnp.int32), jax.tree.map(_first_moments, params))

    def update(gradients: Any, state: SoapState, params: Any = None) -> tuple[Any, SoapState]:
        updates = optax.safe_increment(state.updates)
        first_share, second_share = (1 - beta ** updates.astype(jnp.float32) for beta in (b1, b2))
        size = jnp.minimum(updates.astype(jnp.float32) / warmup, 1.0)

        def accumulate(gradient: Array, own: Moments) -> Moments:
            rotated = _rotate(gradient, own)
            return Moments(
                b1 * own.mean + (1 - b1) * rotated,
                b2 * own.square + (1 - b2) * rotated**2,
                _observe(own.rows, gradient, b2),
                _observe(own.columns, gradient.T, b2),
            )

        def direction(_: Array, own: Moments) -> Array:
            return _rotate_back(size * own.mean / first_share / (jnp.sqrt(own.square / second_share) + eps), own)

        def refresh_all(moments: Any) -> Any:
            return jax.tree.map(lambda _, own: _refresh(own), gradients, moments)

        moments = jax.tree.map(accumulate, gradients, state.moments)
        directions = jax.tree.map(direction, gradients, moments)
        moments = jax.lax.cond(updates % refresh == 0, refresh_all, lambda same: same, moments)
        return directions, SoapState(updates, moments)

    return optax.GradientTransformation(init, update)


def _first_moments(param: Array) -> Moments:
    def axis(index: int) -> Axis | None:
        if param.ndim != 2 or not 1 < (size := param.shape[index]) <= _WIDEST:
            return None
        return Axis(jnp.zeros((size, size), param.dtype), jnp.eye(size, dtype=param.dtype))

    return Moments(jnp.zeros_like(param), jnp.zeros_like(param), axis(0), axis(1))


def _observe(axis: Axis | None, gradient: Array, decay: float) -> Axis | None:
    if axis is None:
        return None
    return axis._replace(covariance=decay * axis.covariance + (1 - decay) * (gradient @ gradient.T))


def _rotate(x: Array, own: Moments) -> Array:
    x = x if own.rows is None else own.rows.basis.T @ x
    return x if own.columns is None else x @ own.columns.basis


def _rotate_back(x: Array, own: Moments) -> Array:
    x = x if own.rows is None else own.rows.basis @ x
    return x if own.columns is None else x @ own.columns.basis.T


def _refresh(own: Moments) -> Moments:
    """New bases. The mean is turned into them, and each entry of the square stays with its vector."""
    square = own.square
    axes = []
    for index, axis in enumerate((own.rows, own.columns)):
        if axis is not None:
            image = axis.covariance @ axis.basis
            largest_first = jnp.argsort(-jnp.sum(axis.basis * image, axis=0))
            square = jnp.take(square, largest_first, axis=index)
            axis = axis._replace(basis=jnp.linalg.qr(image[:, largest_first])[0])
        axes.append(axis)
    refreshed = Moments(own.mean, square, *axes)
    return refreshed._replace(mean=_rotate(_rotate_back(own.mean, own), refreshed))
