"""Replaces a robot's colliding meshes, boxes, cylinders and ellipsoids with capsules and spheres."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from arena.bodies.robot_model import UNDRAWN, Foot, RobotModel

_GEOM = mujoco.mjtGeom
_ROUND = (_GEOM.mjGEOM_SPHERE.value, _GEOM.mjGEOM_CAPSULE.value)
_WIDE = 1.7  # A shape that is this many times as wide as it is thick gets two capsules, side by side.
_SOLE_TILT = np.radians(30)  # the most that a sole may be tilted in the stance
_SOLE_SHARE = 0.25  # A foot is flat if one face covers this share of its outline.
_SOLE_DEPTH = 0.015  # in lengths of the foot: how far from a plane the points of a flat sole may be
_NEAR_FLOOR = 0.1  # as a share of the height of the robot's centre of mass


class Capsule(NamedTuple):
    """A capsule in the world's frame, with the robot in its stance. If its ends coincide, it is a sphere."""

    ends: np.ndarray
    radius: float

    @property
    def bottom(self) -> float:
        return float(self.ends[:, 2].min() - self.radius)


def fit(limp: RobotModel) -> RobotModel:
    """Returns the robot with only round shapes that collide. Its inertias and its appearance don't change."""
    model = limp.model
    data = limp.posed(limp.rest)
    angular = limp.solids[~np.isin(model.geom_type[limp.solids], _ROUND)]
    fitted: dict[int, list[Capsule]] = {}
    for foot in limp.feet:
        fitted |= _fit_foot(limp, data, angular[limp.sole(foot)[angular]])
    for geom in np.setdiff1d(angular, list(fitted)).tolist():
        fitted[geom] = _fit_geom(limp, data, geom)
    feet = tuple(_keep_whole(limp, foot, fitted) for foot in limp.feet)
    for geom, capsules in fitted.items():
        _replace(limp, data, geom, capsules)
    return RobotModel(limp.spec, (), feet, limp.rest)


def _fit_geom(limp: RobotModel, data: mujoco.MjData, geom: int) -> list[Capsule]:
    """Fills the geom's bounding box, which for a mesh is aligned with its principal axes."""
    centre, halves = np.split(limp.model.geom_aabb[geom], 2)
    frame = data.geom_xmat[geom].reshape(3, 3)
    order = np.argsort(halves.round(4), kind="stable")
    thickness, width, length = halves[order]
    _, across, along = frame.T[order]
    is_wide = width > _WIDE * thickness
    radius = max(thickness, width / 2.5) if is_wide else np.sqrt(thickness * width)
    ends = data.geom_xpos[geom] + frame @ centre + np.outer((-1, 1), along) * max(length - radius, 0)
    offsets = (radius - width, width - radius) if is_wide else (0.0,)
    capsules = [Capsule(ends + offset * across, radius) for offset in offsets]
    # A capsule that bulged towards the floor would count as a fall, or change the robot's height.
    bottom = -limp.depths(data, np.array([geom]))[0]
    if bottom + limp.height > _NEAR_FLOOR * limp.centre[2]:
        return capsules
    return [each._replace(ends=each.ends + np.r_[0, 0, max(bottom - each.bottom, 0)]) for each in capsules]


def _fit_foot(limp: RobotModel, data: mujoco.MjData, geoms: np.ndarray) -> dict[int, list[Capsule]]:
    """Fits the geoms of each flat part of a foot together. The first of them gets the capsules."""
    fitted: dict[int, list[Capsule]] = {}
    parts = limp.model.body_weldid[limp.model.geom_bodyid[geoms]]
    for part in np.unique(parts):
        own = geoms[parts == part].tolist()
        points = np.concatenate([_points(limp, data, geom) for geom in own])
        is_low = points[:, 2].min() + limp.height < _NEAR_FLOOR * limp.centre[2]
        if is_low and (rails := _rails(points)):
            fitted |= {geom: [] for geom in own} | {own[0]: rails}
    return fitted


def _rails(points: np.ndarray) -> list[Capsule]:
    """Lays a capsule along each long edge of a flat sole, so that the foot stands on the same four corners.

    If the points have no flat sole, it returns no capsules.
    """
    hull = ConvexHull(points, qhull_options="QJ")
    corners = points[hull.simplices]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    normals = hull.equations[:, :3]
    facing_down = np.flatnonzero(-normals[:, 2] > np.cos(_SOLE_TILT))
    flat_areas = (normals[facing_down] @ normals.T > np.cos(0.03)) @ areas
    outline = areas @ np.abs(normals[:, 2]) / 2
    if flat_areas.max(initial=0) < _SOLE_SHARE * outline:
        return []
    is_sole = normals @ normals[facing_down[flat_areas.argmax()]] > np.cos(0.03)
    up = -areas[is_sole] @ normals[is_sole]
    up /= np.linalg.norm(up)
    heights = points @ up
    sole = points[heights < heights.min() + _SOLE_DEPTH * np.ptp(points, axis=0).max()]
    axes = _rectangle_axes(sole, up)
    low = (sole @ axes.T).min(axis=0)
    high = (sole @ axes.T).max(axis=0)
    radius = min(np.ptp(heights) / 2, (high - low)[1] / 8)
    ends = np.array([low[0] + radius, high[0] - radius])
    edges = (low[1] + radius, high[1] - radius)
    return [Capsule(np.outer(ends, axes[0]) + edge * axes[1] + (heights.min() + radius) * up, radius) for edge in edges]


def _rectangle_axes(points: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Returns the long and the short axis of the smallest rectangle around points that lie in a plane."""
    ahead = np.cross((0, 1, 0), up)
    ahead /= np.linalg.norm(ahead)
    turns = np.radians(sorted(range(-45, 45), key=abs))
    along = np.outer(np.cos(turns), ahead) + np.outer(np.sin(turns), np.cross(up, ahead))
    axes = np.stack([along, np.cross(up, along)], axis=1)
    sizes = np.ptp(axes @ points.T, axis=-1)
    areas = sizes.prod(axis=1)
    best = np.argmax(areas < 1.05 * areas.min())  # Of those that are about as small, this is the least turned.
    return axes[best, np.argsort(-sizes[best])]


def _points(limp: RobotModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """Returns points in the world's frame whose convex hull is close to the geom."""
    model = limp.model
    size = model.geom_size[geom]
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.column_stack([np.cos(turns), np.sin(turns), np.zeros_like(turns)])
    match model.geom_type[geom]:
        case _GEOM.mjGEOM_MESH:
            mesh = model.mesh(model.geom_dataid[geom])
            own = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        case _GEOM.mjGEOM_BOX:
            own = np.array(list(itertools.product((-1, 1), repeat=3))) * size
        case _GEOM.mjGEOM_CYLINDER:
            own = np.concatenate([size[0] * circle + (0, 0, end) for end in (-size[1], size[1])])
        case _:
            own = np.concatenate([np.cos(turn) * circle + (0, 0, np.sin(turn)) for turn in turns]) * size
    return data.geom_xpos[geom] + own @ data.geom_xmat[geom].reshape(3, 3).T


def _keep_whole(limp: RobotModel, foot: Foot, fitted: dict[int, list[Capsule]]) -> Foot:
    """If the foot is one geom that will be replaced, adds a body of that name to hold its capsules."""
    if foot.kind != mujoco.mjtObj.mjOBJ_GEOM or limp.model.geom(foot.name).id not in fitted:
        return foot
    limp.spec.geom(foot.name).parent.add_body(name=foot.name)
    return foot._replace(kind=mujoco.mjtObj.mjOBJ_XBODY)


def _replace(limp: RobotModel, data: mujoco.MjData, geom: int, capsules: list[Capsule]) -> None:
    """Hands the geom's collisions to the capsules. The geom remains only if it is drawn."""
    spec = limp.spec
    old = spec.geom(limp.model.geom(geom).name)
    body = data.body(old.parent.name)
    is_foot = Foot(old.name, mujoco.mjtObj.mjOBJ_GEOM) in limp.feet
    holder = spec.body(old.name) if is_foot else old.parent
    names = [f"{old.name} capsule {index}" for index in range(len(capsules))]
    for name, capsule in zip(names, capsules, strict=True):
        one, other = (capsule.ends - body.xpos) @ body.xmat.reshape(3, 3)
        # The file's default class applies to a new geom, so everything that matters is stated.
        new = holder.add_geom(name=name, group=UNDRAWN, mass=0, condim=3, priority=0, margin=0, gap=0, meshname="")
        new.contype = old.contype
        new.conaffinity = old.conaffinity
        is_sphere = np.linalg.norm(one - other) < 0.1 * capsule.radius
        new.type = _GEOM.mjGEOM_SPHERE if is_sphere else _GEOM.mjGEOM_CAPSULE
        new.size = (capsule.radius, 0, 0)
        new.pos = (one + other) / 2 * is_sphere
        new.fromto = np.full(6, np.nan) if is_sphere else np.r_[one, other]
    for pair in spec.pairs:
        if old.name in (pair.geomname1, pair.geomname2):
            partner = pair.geomname2 if pair.geomname1 == old.name else pair.geomname1
            for name in names:
                spec.add_pair(geomname1=name, geomname2=partner, condim=3, margin=0, gap=0, solref=pair.solref)
            spec.delete(pair)
    old.contype = old.conaffinity = 0
    if old.group >= UNDRAWN:
        spec.delete(old)
