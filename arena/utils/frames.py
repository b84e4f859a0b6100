"""Rotations. Quaternions are wxyz. The heading frame is the world's, turned about Z to face where the root does."""

from jaxtyping import Float

from arena.utils.arrays import Array, library

Quaternion = Float[Array, "*batch 4"]


def rotate(quaternion: Quaternion, vector: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    scalar, axis, cross = quaternion[..., :1], quaternion[..., 1:], library(quaternion).cross
    twice_cross = 2 * cross(axis, vector)
    return vector + scalar * twice_cross + cross(axis, twice_cross)


def compose(outer: Quaternion, inner: Quaternion) -> Quaternion:
    """The rotation `inner`, and then `outer`."""
    xp = library(outer)
    (a, b, c, d), (w, x, y, z) = xp.unstack(outer, axis=-1), xp.unstack(inner, axis=-1)
    parts = a * w - b * x - c * y - d * z, a * x + b * w + c * z - d * y, a * y - b * z + c * w + d * x
    return xp.stack([*parts, a * z + b * y - c * x + d * w], axis=-1)


def turn_between(start: Quaternion, end: Quaternion) -> Float[Array, "*batch 3"]:
    """The shortest turn from one to the other, as its axis in `start`'s frame times its radians."""
    xp = library(start)
    turn = compose(xp.concatenate([start[..., :1], -start[..., 1:]], axis=-1), end)
    scalar, axis = turn[..., :1], xp.where(turn[..., :1] < 0, -turn[..., 1:], turn[..., 1:])
    return 2 * xp.arctan2(length(axis)[..., None], xp.abs(scalar)) * direction(axis)


def up_in_body(quaternion: Quaternion) -> Float[Array, "*batch 3"]:
    """The world's +Z, as the rotated body sees it."""
    xp = library(quaternion)
    w, x, y, z = xp.unstack(quaternion, axis=-1)
    return xp.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], axis=-1)


def heading(quaternion: Quaternion) -> Float[Array, "*batch 2"]:
    """The horizontal unit vector along which the body faces. Unlike its +X axis, it survives a deep bow."""
    w, z = quaternion[..., 0], quaternion[..., 3]
    return direction(library(quaternion).stack([w * w - z * z, 2 * w * z], axis=-1))


def from_yaw(yaw: Float[Array, "*batch"]) -> Quaternion:
    xp = library(yaw)
    return xp.stack([xp.cos(yaw / 2), xp.zeros_like(yaw), xp.zeros_like(yaw), xp.sin(yaw / 2)], axis=-1)


def to_heading(facing: Float[Array, "*batch 2"], vector: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """A world vector of 2 or 3 entries, in the heading frame."""
    cos, sin, x, y = facing[..., :1], facing[..., 1:], vector[..., :1], vector[..., 1:2]
    return library(facing).concatenate([cos * x + sin * y, cos * y - sin * x, vector[..., 2:]], axis=-1)


def from_heading(facing: Float[Array, "*batch 2"], vector: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Undoes `to_heading`."""
    return to_heading(library(facing).stack([facing[..., 0], -facing[..., 1]], axis=-1), vector)


def unit(angle: Float[Array, "*batch"]) -> Float[Array, "*batch 2"]:
    xp = library(angle)
    return xp.stack([xp.cos(angle), xp.sin(angle)], axis=-1)


def length(vector: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
    return library(vector).linalg.norm(vector, axis=-1)


def direction(vector: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    return vector / library(vector).maximum(length(vector), 1e-6)[..., None]
