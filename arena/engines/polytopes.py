"""Replaces a cylinder or an ellipsoid with a convex mesh where MJX can't collide it with a box or a mesh."""

import logging

import mujoco
import numpy as np

from arena.engines._mjx import mjx

_CYLINDER, _ELLIPSOID = mujoco.mjtGeom.mjGEOM_CYLINDER.value, mujoco.mjtGeom.mjGEOM_ELLIPSOID.value
_SIDES = 16  # sides of the prism that replaces a cylinder. MJX keeps at most 20 corners of a face.
_log = logging.getLogger("dohyo")


def compile_for_mjx(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Changes `spec` until MJX can collide all of its geoms, and compiles it. Geom ids and inertias stay the same."""
    model = spec.compile()
    replaced = []
    while geoms := _uncollidable(model):  # A new mesh may in turn meet a cylinder.
        for geom in [geom for geom in spec.geoms if geom.id in geoms]:
            _keep_inertia(geom.parent, model)
            _replace(spec, geom, model.geom_type[geom.id], model.geom_size[geom.id])
            replaced.append(geom.parent.name)
        model = spec.compile()
    if replaced:
        _log.warning(
            "The engine mjx can't collide a cylinder or an ellipsoid with a box or a mesh, so it uses convex meshes for"
            " those of %s. That is slow: for a robot alone, robot.self_collision=False avoids it.",
            ", ".join(dict.fromkeys(replaced)),
        )
    return model


def _uncollidable(model: mujoco.MjModel) -> set[int]:
    driver = mjx._src.collision_driver
    types = model.geom_type
    if not np.isin(types, (_CYLINDER, _ELLIPSOID)).any():
        return set()
    pairs = [(a, b) for a, b, _ in driver.geom_pairs(model) if not driver.has_collision_fn(types[a], types[b])]
    return {int(geom) for pair in pairs for geom in pair if types[geom] in (_CYLINDER, _ELLIPSOID)}


def _keep_inertia(body: mujoco.MjsBody, model: mujoco.MjModel) -> None:
    own = model.body(body.id)
    if body.id and not body.explicitinertial:
        body.explicitinertial = True
        body.mass = own.mass[0]
        body.inertia = own.inertia
        body.ipos = own.ipos
        body.iquat = own.iquat


def _replace(spec: mujoco.MjSpec, geom: mujoco.MjsGeom, kind: int, size: np.ndarray) -> None:
    if not np.isnan(geom.fromto[0]):  # A mesh can't have `fromto`.
        start, end = geom.fromto.reshape(2, 3).copy()
        mujoco.mju_quatZ2Vec(geom.quat, start - end)
        geom.pos = (start + end) / 2
        geom.fromto[0] = np.nan
        geom.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    corners = _prism() * size[[0, 0, 1]] if kind == _CYLINDER else _globe() * size
    mesh = spec.add_mesh(name=f"polytope of geom {geom.id}", uservert=corners.ravel())
    geom.type = mujoco.mjtGeom.mjGEOM_MESH
    geom.meshname = mesh.name


def _ring(radius: float, height: float, count: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.full(count, height)])


def _prism() -> np.ndarray:
    """Returns the vertices of a prism that is within 2% of the unit cylinder."""
    return np.vstack([_ring(1, height, _SIDES) for height in (-1, 1)])


def _globe() -> np.ndarray:
    """Returns the vertices of a polytope that is within 7% of the unit sphere."""
    rings = [_ring(np.cos(latitude), np.sin(latitude), 12) for latitude in np.radians([-60, -30, 0, 30, 60])]
    return np.vstack([*rings, (0, 0, -1), (0, 0, 1)])
