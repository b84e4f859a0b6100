"""Every contact that a model can have, as tables that are fixed before compiling.

All moving shapes are segments with a radius: a capsule is one, a sphere is one of no length, and a box is eight points.
"""

import collections
import itertools
from typing import NamedTuple

import mujoco
import numpy as np

from arena.engines.simd.pairs import Pairs
from arena.engines.simd.tree import Tree, frame

_GEOM = mujoco.mjtGeom
PLANE, SEGMENT, BOX = range(3)
"""What a candidate's segment may touch. Planes and boxes are fixed to the world."""


class Segments(NamedTuple):
    link: np.ndarray
    centre: np.ndarray
    half: np.ndarray
    """From the centre to one end, in the link's frame."""
    radius: np.ndarray


class Candidates(NamedTuple):
    """One row for each possible contact. A contact pushes `segment` away from the other shape."""

    kind: np.ndarray
    pair: np.ndarray
    """Its row of `Pairs`."""
    geoms: np.ndarray
    """The other shape's geom, and then the segment's."""
    segment: np.ndarray
    other_segment: np.ndarray
    end: np.ndarray
    """Which end of the segment meets a plane: 1 or -1."""


class Block(NamedTuple):
    """Candidates of one kind that form a grid: every row's segment with every column's shape, for several groups."""

    kind: int
    rows: np.ndarray
    """A candidate that has each row's segment. The shape is (groups, rows, 1)."""
    columns: np.ndarray
    """A candidate that has each column's geom. The shape is (groups, 1, columns)."""
    cells: np.ndarray
    """Each cell's candidate, or -1 where the two don't collide. The shape is (groups, rows, columns)."""


def list_candidates(model: mujoco.MjModel, tree: Tree, pairs: Pairs) -> tuple[Segments, Candidates]:
    shapes: list[tuple] = []
    segments_of: dict[int, range] = {}

    def segments(geom: int) -> range:
        if geom not in segments_of:
            own = _segments(model, tree, geom)
            segments_of[geom] = range(len(shapes), len(shapes) + len(own))
            shapes.extend(own)
        return segments_of[geom]

    rows = []
    for pair, (first, second) in enumerate(pairs.geoms.tolist()):
        if model.geom_type[first] == _GEOM.mjGEOM_PLANE:
            ends = (1.0, -1.0) if model.geom_type[second] == _GEOM.mjGEOM_CAPSULE else (1.0,)
            rows += [(PLANE, pair, (first, second), segment, 0, end) for segment in segments(second) for end in ends]
        elif model.geom_type[second] == _GEOM.mjGEOM_BOX:
            rows.append((BOX, pair, (second, first), segments(first)[0], 0, 0.0))
        else:
            first, second = sorted((first, second))
            rows.append((SEGMENT, pair, (first, second), segments(second)[0], segments(first)[0], 0.0))
    return Segments(*map(np.array, zip(*shapes, strict=True))), Candidates(*map(np.array, zip(*rows, strict=True)))


def arrange(model: mujoco.MjModel, candidates: Candidates) -> list[Block]:
    """Puts the candidates between each two trees in a grid, and grids of one shape in a block. Planes come first."""
    trees = model.body_treeid[model.geom_bodyid[candidates.geoms]]
    groups = np.column_stack([candidates.kind, trees * (candidates.kind == SEGMENT)[:, None]])
    grids = collections.defaultdict(list)
    for group in np.unique(groups, axis=0):
        own = np.flatnonzero((groups == group).all(axis=1))
        row_keys = 2 * candidates.segment[own] + (candidates.end[own] < 0)
        _, rows, row = np.unique(row_keys, return_index=True, return_inverse=True)
        _, columns, column = np.unique(candidates.geoms[own, 0], return_index=True, return_inverse=True)
        cells = np.full((len(rows), len(columns)), -1)
        cells[row, column] = own
        grids[group[0], cells.shape].append((own[rows, None], own[None, columns], cells))
    return [Block(kind, *map(np.array, zip(*own, strict=True))) for (kind, _), own in grids.items()]


def geom_frame(model: mujoco.MjModel, tree: Tree, geom: int) -> np.ndarray:
    """In its link's frame."""
    return tree.body_frame[model.geom_bodyid[geom]] @ frame(model.geom_pos[geom], model.geom_quat[geom])


def _segments(model: mujoco.MjModel, tree: Tree, geom: int) -> list[tuple]:
    link, size = tree.body_link[model.geom_bodyid[geom]], model.geom_size[geom]
    placed = geom_frame(model, tree, geom)[:3]
    if model.geom_type[geom] == _GEOM.mjGEOM_BOX:
        corners = itertools.product(*zip(-size, size, strict=True), [1])
        return [(link, placed @ corner, np.zeros(3), 0.0) for corner in corners]
    half_length = size[1] if model.geom_type[geom] == _GEOM.mjGEOM_CAPSULE else 0.0
    return [(link, placed[:, 3], half_length * placed[:, 2], size[0])]
