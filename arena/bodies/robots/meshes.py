"""Writes a robot's meshes into its MJCF, and coarsens them so that a stored robot stays small."""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

_MAX_FACES = 20_000  # for all of a robot's meshes together
_HULL_VERTICES = 64  # the most that MJX's manual advises
_FEW_VERTICES = 64  # A mesh with no more than this is never coarsened.
_AS_IS = {"scale": (1, 1, 1), "refpos": (0, 0, 0), "refquat": (1, 0, 0, 0)}  # These override the file's defaults.


class _Surface(NamedTuple):
    points: np.ndarray
    faces: np.ndarray


def inline(spec: mujoco.MjSpec, model: mujoco.MjModel, stored_format: int) -> None:
    """Replaces each mesh that a geom uses with one that needs no file, and deletes the others."""
    used = {geom.meshname for geom in spec.geoms}
    surfaces = {mesh.name: _surface(model, mesh.name) for mesh in spec.meshes if mesh.name in used}
    is_fine = sum(len(each.faces) for each in surfaces.values()) > _MAX_FACES
    cell = _cell_size(list(surfaces.values())) if is_fine and stored_format >= 3 else 0.0
    for mesh in spec.meshes:
        name = mesh.name
        kept = {"inertia": mesh.inertia}
        limit = mesh.maxhullvert if mesh.maxhullvert > 0 else _HULL_VERTICES
        spec.delete(mesh)
        if name not in surfaces:
            continue
        points, faces = surfaces[name]
        if stored_format >= 3 and len(points) > limit:
            kept["maxhullvert"] = limit
        if is_fine and stored_format < 3:  # These formats keep only the convex hulls of fine meshes.
            points = points[ConvexHull(points, qhull_options="QJ").vertices]
            faces = faces[:0]
        elif is_fine and len(points) > _FEW_VERTICES:
            points, faces = _coarsened(surfaces[name], cell, limit)
            kept["inertia"] = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # The surface may no longer be closed.
        spec.add_mesh(name=name, uservert=points.round(5).ravel(), userface=faces.ravel(), **kept, **_AS_IS)


def _surface(model: mujoco.MjModel, name: str) -> _Surface:
    own = model.mesh(name)
    turn = np.empty(9)
    mujoco.mju_quat2Mat(turn, model.mesh_quat[own.id])  # The compiler has centred and aligned it.
    points = model.mesh_vert[own.vertadr[0] :][: own.vertnum[0]] @ turn.reshape(3, 3).T + model.mesh_pos[own.id]
    return _Surface(points, model.mesh_face[own.faceadr[0] :][: own.facenum[0]])


def _cell_size(surfaces: list[_Surface]) -> float:
    """Returns a size of grid cell, in metres, with which the coarsened surfaces have about `_MAX_FACES` faces."""
    largest = max(np.ptp(each.points, axis=0).max() for each in surfaces)
    cell = largest / 100
    while cell < largest and sum(len(np.unique(_cells(each.points, cell))) for each in surfaces) > _MAX_FACES / 2:
        cell *= 1.2
    return float(cell)


def _cells(points: np.ndarray, cell: float) -> np.ndarray:
    """Numbers the grid cell of each point. The grid is centred, so mirror images are coarsened alike."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    indices = np.floor((points - centre) / cell).astype(np.int64)
    indices -= indices.min(axis=0)
    return np.ravel_multi_index(tuple(indices.T), tuple(indices.max(axis=0) + 1))


def _coarsened(surface: _Surface, cell: float, hull_vertices: int) -> _Surface:
    """Merges the vertices in each grid cell.

    Merging moves vertices inward, so those of the convex hull are added. They are in no face, but they collide.
    """
    points, faces = surface
    cell = min(cell, np.ptp(points, axis=0).max() / 4)
    _, merged, counts = np.unique(_cells(points, cell), return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(merged, axis) for axis in points.T]) / counts[:, None]
    faces = merged[faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    from_lowest = (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3
    faces = np.unique(np.take_along_axis(faces, from_lowest, axis=1), axis=0)
    # With this option, which MuJoCo uses too, Qhull stops after adding that many vertices to its first four.
    hull = ConvexHull(points, qhull_options=f"QJ TA{hull_vertices - 4}").vertices
    return _Surface(np.concatenate([means, points[hull]]), faces)
