"""Rotations and coordinate frames. Quaternions are in the order w, x, y, z.

The heading frame is the world frame, rotated about Z so that its +X axis points the way that the body's root faces.
"""

from jaxtyping import Float

from arena.utils.arrays import Array, library

Quaternion = Float[Array, "*batch 4"]


def rotate(quaternion: Quaternion, vector: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    scalar = quaternion[..., :1]
    axis = quaternion[..., 1:]
    cross = library(quaternion).cross
    twice_cross = 2 * cross(axis, vector)
    return vector + scalar * twice_cross + cross(axis, twice_cross)


def compose(outer: Quaternion, inner: Quaternion) -> Quaternion:
    """Returns the rotation that applies `inner` and then `outer`."""
    xp = library(outer)
    a, b, c, d = xp.unstack(outer, axis=-1)
    w, x, y, z = xp.unstack(inner, axis=-1)
    parts = a * w - b * x - c * y - d * z, a * x + b * w + c * z - d * y, a * y - b * z + c * w + d * x
    return xp.stack([*parts, a * z + b * y - c * x + d * w], axis=-1)


def inverse(quaternion: Quaternion) -> Quaternion:
    return library(quaternion).concatenate([quaternion[..., :1], -quaternion[..., 1:]], axis=-1)


def turn_between(start: Quaternion, end: Quaternion) -> Float[Array, "*batch 3"]:
    """Returns the shortest rotation from `start` to `end`, as a rotation vector in radians, in the frame of `start`."""
    xp = library(start)
    turn = compose(inverse(start), end)
    scalar = turn[..., :1]
    axis = xp.where(turn[..., :1] < 0, -turn[..., 1:], turn[..., 1:])
    return 2 * xp.arctan2(length(axis)[..., None], xp.abs(scalar)) * direction(axis)


def up_in_body(quaternion: Quaternion) -> Float[Array, "*batch 3"]:
    """Returns the world's +Z axis in the frame of the rotated body."""
    xp = library(quaternion)
    w, x, y, z = xp.unstack(quaternion, axis=-1)
    return xp.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], axis=-1)


def heading(quaternion: Quaternion) -> Float[Array, "*batch 2"]:
    """Returns the horizontal unit vector along which the body faces. It stays valid when the body bends far forward."""
    w = quaternion[..., 0]
    z = quaternion[..., 3]
    return direction(library(quaternion).stack([w * w - z * z, 2 * w * z], axis=-1))


def from_yaw(yaw: Float[Array, "*batch"]) -> Quaternion:
    xp = library(yaw)
    return xp.stack([xp.cos(yaw / 2), xp.zeros_like(yaw), xp.zeros_like(yaw), xp.sin(yaw / 2)], axis=-1)


def to_heading(facing: Float[Array, "*batch 2"], vector: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Expresses a world vector of 2 or 3 entries in the heading frame."""
    cos = facing[..., :1]
    sin = facing[..., 1:]
    x = vector[..., :1]
    y = vector[..., 1:2]
    return library(facing).concatenate([cos * x + sin * y, cos * y - sin * x, vector[..., 2:]], axis=-1)


def from_heading(facing: Float[Array, "*batch 2"], vector: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Expresses a vector of the heading frame in the world frame."""
    return to_heading(library(facing).stack([facing[..., 0], -facing[..., 1]], axis=-1), vector)


def unit(angle: Float[Array, "*batch"]) -> Float[Array, "*batch 2"]:
    """Returns the horizontal unit vector at `angle` radians from +X."""
    xp = library(angle)
    return xp.stack([xp.cos(angle), xp.sin(angle)], axis=-1)


def length(vector: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
    return library(vector).linalg.norm(vector, axis=-1)


def direction(vector: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Scales a vector to a length of 1. A zero vector stays zero."""
    return vector / library(vector).maximum(length(vector), 1e-6)[..., None]
