"""Collision detection: which candidates touch, and where.

Every candidate's distance is measured in every world. A point and a frame are worked out only for those that touch.
"""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, Int

from arena.engines.simd import bits, lanes
from arena.engines.simd.candidates import BOX, PLANE, SEGMENT, arrange, geom_frame, list_candidates
from arena.engines.simd.kinematics import Kinematics, Poses
from arena.engines.simd.lanes import Column, Vector, components, constant, cross, dot, store, take, unit, vector
from arena.engines.simd.pairs import Pairs
from arena.engines.simd.tree import Tree

PlacedSegments = Float[Array, "segments 6 worlds"]
"""Each segment's centre and then its half length as a vector, in the world's frame."""


class Contact(NamedTuple):
    distance: Float[Array, " worlds"]
    """Negative where the shapes overlap."""
    point: Float[Array, "3 worlds"]
    frame: Float[Array, "3 3 worlds"]
    """The normal, and then the two tangents."""


class _Shapes(NamedTuple):
    """What the geometry of a candidate needs."""

    kind: Column
    segment: Column
    other_segment: Column
    end: Column
    radius: Column
    other_radius: Column
    centre: Column
    """The rest is about the fixed plane or box. A plane's normal is its last axis."""
    axes: tuple[Column, Column, Column]
    size: Column


class _Approach(NamedTuple):
    """From the nearest point of the other shape's surface to the nearest point of the segment."""

    point: Vector
    direction: Vector
    distance: Array


class Collision:
    def __init__(self, model: mujoco.MjModel, tree: Tree, kinematics: Kinematics, pairs: Pairs) -> None:
        segments, candidates = list_candidates(model, tree, pairs)
        self._segments, self.candidates = segments, candidates
        self._blocks = arrange(model, candidates)
        self.cell_candidates: Column = np.concatenate([block.cells.ravel().clip(0) for block in self._blocks])
        """The candidate that each bit of `touching` stands for."""
        self._origins = kinematics.link_origin[segments.link]
        self._kinds = np.unique(candidates.kind).tolist()
        # Other candidates repeat a fixed geom, so that a scene's only plane is a constant of the program.
        is_fixed = candidates.kind != SEGMENT
        fixed = np.where(is_fixed, candidates.geoms[:, 0], candidates.geoms[is_fixed.argmax(), 0])
        frames = np.array([geom_frame(model, tree, geom) for geom in range(model.ngeom)])[fixed]
        self._shapes = _Shapes(
            candidates.kind,
            candidates.segment,
            candidates.other_segment,
            candidates.end,
            radius=segments.radius[candidates.segment],
            other_radius=segments.radius[candidates.other_segment],
            centre=frames[:, :3, 3],
            axes=(frames[:, :3, 0], frames[:, :3, 1], frames[:, :3, 2]),
            size=model.geom_size[fixed],
        )

    def place(self, poses: Poses) -> PlacedSegments:
        link, offset, half, _ = self._segments
        centre = poses.position(link) + poses.rotate(link, offset) + take(poses.origins, self._origins)
        return store(jnp.concatenate([centre, poses.rotate(link, half)], axis=1))

    def touching(self, placed: PlacedSegments) -> bits.Bits:
        """A bit for each of `cell_candidates`."""
        overlaps = []
        for kind, rows, columns, cells in self._blocks:
            of_rows, of_columns = lanes.as_constants(self._shapes, rows), lanes.as_constants(self._shapes, columns)
            segment = store(take(placed, self._shapes.segment[rows]))
            other = store(take(placed, self._shapes.other_segment[columns]))
            distance = _APPROACHES[kind](of_columns._replace(end=of_rows.end), segment, other).distance
            reach = jnp.where(constant(cells) < 0, -np.inf, of_rows.radius)
            overlaps.append(store(distance - reach).reshape(-1, placed.shape[-1]))
        spare = jnp.ones((-len(self.cell_candidates) % bits.WORD, placed.shape[-1]), np.float32)
        return bits.pack(store(jnp.concatenate([*overlaps, spare])) < 0)

    def contact(self, placed: PlacedSegments, candidate: Int[Array, " worlds"]) -> Contact:
        shapes = lanes.look_up(self._shapes, candidate)
        segment, other = lanes.pick(placed, jnp.stack([shapes.segment, shapes.other_segment]))
        nearest = _APPROACHES[self._kinds[0]](shapes, segment, other)
        for kind in self._kinds[1:]:
            choices = zip(_APPROACHES[kind](shapes, segment, other), nearest, strict=True)
            nearest = _Approach(*(jnp.where(shapes.kind == kind, own, rest) for own, rest in choices))
        distance, normal = store(nearest.distance - shapes.radius), store(nearest.direction)
        point = store(nearest.point - normal * (shapes.radius + distance / 2))
        # MuJoCo lines a friction pyramid up with a capsule on a plane, and otherwise with one of the world's axes.
        half = segment[3:]
        is_lying = (shapes.kind == PLANE) & (lanes.length(cross(half, normal)) > 1e-6)
        default = jnp.where(jnp.abs(normal[1]) < 0.5, constant([0, 1, 0]), constant([0, 0, 1]))
        hint = store(jnp.where(is_lying, half, default))
        tangent = store(unit(store(hint - normal * dot(hint, normal))))
        return Contact(distance, point, store(jnp.stack([normal, tangent, cross(normal, tangent)])))


def _along(segment: Array, share: Array) -> Vector:
    return segment[..., :3, :] + share[..., None, :] * segment[..., 3:, :]


def _from_plane(shapes: _Shapes, segment: Array, _: Array) -> _Approach:
    point, normal = _along(segment, shapes.end), shapes.axes[2]
    return _Approach(point, normal, dot(point - shapes.centre, normal))


def _from_segment(shapes: _Shapes, segment: Array, other: Array) -> _Approach:
    """The nearest points of two segments are those of their lines, clamped to each segment in turn."""
    u, v, offset = other[..., 3:, :], segment[..., 3:, :], other[..., :3, :] - segment[..., :3, :]
    uu, vv, uv = dot(u, u) + 1e-12, dot(v, v) + 1e-12, dot(u, v)
    u_offset, v_offset = dot(u, offset), dot(v, offset)
    on_other = jnp.clip((uv * v_offset - vv * u_offset) / jnp.maximum(uu * vv - uv * uv, 1e-18), -1, 1)
    on_own = jnp.clip((uv * on_other + v_offset) * (1 / vv), -1, 1)
    on_other = jnp.clip((uv * on_own - u_offset) * (1 / uu), -1, 1)
    parts = zip(components(offset), components(u), components(v), strict=True)
    apart = [on_own * along_own - on_other * along_other - start for start, along_other, along_own in parts]
    length = jnp.sqrt(lanes.total(part * part for part in apart) + 1e-20)
    # Where the two axes cross exactly, MuJoCo takes the world's X axis for the normal.
    direction = jnp.where(length[..., None, :] > 1e-9, vector(*apart) / length[..., None, :], constant([1, 0, 0]))
    return _Approach(_along(segment, on_own), direction, length - shapes.other_radius)


def _from_box(shapes: _Shapes, segment: Array, _: Array) -> _Approach:
    """Only spheres meet boxes. One whose centre is inside leaves by the nearest face."""
    point = segment[..., :3, :]
    local = store(vector(*(dot(point - shapes.centre, axis) for axis in shapes.axes)))
    beyond = jnp.abs(local) - shapes.size
    x, y, z = components(beyond)
    farthest = jnp.maximum(jnp.maximum(x, y), z)
    is_outside = farthest > 0
    nearest_face = vector(x == farthest, (y == farthest) & (x < y), (z > x) & (z > y)).astype(np.float32)
    outward = store(jnp.where(is_outside[..., None, :], jnp.maximum(beyond, 0.0), nearest_face))
    shares = components(store(unit(outward) * jnp.where(local < 0, -1.0, 1.0)))
    direction = lanes.total(share[..., None, :] * axis for share, axis in zip(shares, shapes.axes, strict=True))
    return _Approach(point, direction, jnp.where(is_outside, lanes.length(outward), farthest))


_APPROACHES = {PLANE: _from_plane, SEGMENT: _from_segment, BOX: _from_box}
