"""Decides which of a robot's geoms collide with its surroundings, and which with each other."""

import mujoco
import numpy as np

from arena.bodies.physique import SELF, SOLID, Physique
from arena.bodies.robots.packing import PAIRED

_SLACK = 0.01  # metres


def masked_geoms(model: mujoco.MjModel) -> set[str]:
    """The geoms that collide because of the file's `contype` and `conaffinity`, and not only through a `<pair>`."""
    masks = model.geom_contype | (model.geom_conaffinity & ~PAIRED)
    return {model.geom(index).name for index in np.flatnonzero(masks)}


def reduce_masks(spec: mujoco.MjSpec, model: mujoco.MjModel, inside: np.ndarray, with_itself: bool) -> None:
    """A scene has few bits to spare, so the file's masks become one bit, and exclusions of bodies that never meet."""
    meet = (model.geom_contype[:, None] & model.geom_conaffinity[None]) > 0
    meet = (meet | meet.T) & np.outer(*[inside[model.geom_bodyid]] * 2) & with_itself
    meet &= np.not_equal.outer(model.geom_bodyid, model.geom_bodyid)
    for geom in spec.geoms:
        is_solid, meets_itself = geom.contype or geom.conaffinity, meet[geom.id].any()
        geom.contype, geom.conaffinity = SELF if meets_itself else SOLID * bool(is_solid), SELF * meets_itself
        geom.condim, geom.priority, geom.margin, geom.gap = 3, 0, 0, 0
    _exclude_bodies(spec, model, meet)
    for explicit in spec.pairs:
        explicit.condim, explicit.margin, explicit.gap = 3, 0, 0
        if not with_itself:
            spec.delete(explicit)


def _exclude_bodies(spec: mujoco.MjSpec, model: mujoco.MjModel, meet: np.ndarray) -> None:
    """Keeps two bodies apart if each meets some part of the robot, but the file's masks don't let them meet."""
    geoms = np.flatnonzero(meet.any(axis=1))
    bodies, starts = np.unique(model.geom_bodyid[geoms], return_index=True)  # A body's geoms are consecutive.
    bodies_meet = np.logical_or.reduceat(meet[np.ix_(geoms, geoms)], starts, axis=0)
    bodies_meet = np.logical_or.reduceat(bodies_meet, starts, axis=1)
    can_move_apart = np.not_equal.outer(model.body_weldid[bodies], model.body_weldid[bodies])
    excluded = {frozenset((each.bodyname1, each.bodyname2)) for each in spec.excludes}
    for pair in bodies[np.argwhere(np.triu(can_move_apart & ~bodies_meet))]:
        one, other = (model.body(body).name for body in pair)
        if frozenset((one, other)) not in excluded:
            spec.add_exclude(bodyname1=one, bodyname2=other)


def make_feet_solid(physique: Physique) -> None:
    """For a file that leaves every contact to the pairs of a scene, so that nothing in it touches a floor."""
    for foot in physique.feet:
        sole = np.flatnonzero(physique.sole(foot))
        primitives = sole[physique.model.geom_type[sole] != mujoco.mjtGeom.mjGEOM_MESH]
        _make_solid(physique, primitives if len(primitives) else sole)


def make_falls_visible(physique: Physique, masked: set[str]) -> None:
    """Files that are tuned for speed let little but the feet collide. A fall is another part touching the floor.

    If the trunk has none of the `masked` geoms, the other geoms are made solid. Meshes are usually only for looks, so
    they are left out unless the trunk has nothing else.
    """
    model, trunk = physique.model, _trunk(physique)
    if any(model.geom(index).name in masked for index in np.flatnonzero(trunk)):
        return
    clear = _clear_of_the_floor(physique)
    is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
    chosen = clear & ~is_mesh
    if not (chosen & trunk).any():
        chosen |= clear & ~np.isin(model.geom_bodyid, model.geom_bodyid[chosen])
    _make_solid(physique, np.flatnonzero(chosen))


def make_falls_visible_in_format_1(physique: Physique) -> None:
    """The rule that robots stored in format 1 were trained under. It applies only if nothing but the feet collides."""
    if physique.soles[physique.solids].all():
        clear = _clear_of_the_floor(physique)
        primitives = clear & (physique.model.geom_type != mujoco.mjtGeom.mjGEOM_MESH)
        _make_solid(physique, np.flatnonzero(primitives if primitives.any() else clear))


def _trunk(physique: Physique) -> np.ndarray:
    """For each geom, whether it is on the heaviest rigid part that has a geom and isn't a foot."""
    model = physique.model
    parts = model.body_weldid[model.geom_bodyid]
    masses = np.bincount(model.body_weldid, model.body_mass)[parts] * ~physique.soles
    return (parts == parts[masses.argmax()]) & ~physique.soles


def _clear_of_the_floor(physique: Physique) -> np.ndarray:
    """For each geom but the feet's. One that reaches down to the soles is a marker or a cover, and would be a fall."""
    depths = physique.depths(physique.posed(physique.rest), np.arange(1, physique.model.ngeom))
    return np.r_[False, depths < physique.height - _SLACK] & ~physique.soles


def _make_solid(physique: Physique, geoms: np.ndarray) -> None:
    names = {physique.model.geom(index).name for index in geoms}
    for geom in physique.spec.geoms:
        if geom.name in names and not geom.contype:
            geom.contype = SOLID
