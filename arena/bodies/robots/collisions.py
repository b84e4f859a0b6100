"""Decides which of a robot's geoms collide with its surroundings, and which with each other."""

import itertools

import mujoco
import numpy as np

from arena.bodies.robot_model import SELF, SOLID, RobotModel
from arena.bodies.robots.packing import PAIRED
from arena.bodies.robots.presets import BodyPairs

_SLACK = 0.01  # metres


def masked_geoms(model: mujoco.MjModel) -> set[str]:
    """Names the geoms that collide through the file's `contype` and `conaffinity`, and not only in a `<pair>`."""
    masks = model.geom_contype | (model.geom_conaffinity & ~PAIRED)
    return {model.geom(index).name for index in np.flatnonzero(masks)}


def reduce_masks(spec: mujoco.MjSpec, model: mujoco.MjModel, inside: np.ndarray, with_itself: bool) -> None:
    """Replaces the file's collision masks with one bit and some excluded pairs, since a scene has few spare bits."""
    meet = (model.geom_contype[:, None] & model.geom_conaffinity[None]) > 0
    meet = (meet | meet.T) & np.outer(*[inside[model.geom_bodyid]] * 2) & with_itself
    meet &= np.not_equal.outer(model.geom_bodyid, model.geom_bodyid)
    for geom in spec.geoms:
        is_solid = geom.contype or geom.conaffinity
        meets_itself = meet[geom.id].any()
        geom.contype = SELF if meets_itself else SOLID * bool(is_solid)
        geom.conaffinity = SELF * meets_itself
        geom.condim = 3
        geom.priority = 0
        geom.margin = 0
        geom.gap = 0
    _exclude_bodies(spec, model, meet)
    for explicit in spec.pairs:
        explicit.condim = 3
        explicit.margin = 0
        explicit.gap = 0
        if not with_itself:
            spec.delete(explicit)


def _exclude_bodies(spec: mujoco.MjSpec, model: mujoco.MjModel, meet: np.ndarray) -> None:
    """Excludes each pair of bodies that the single bit would let collide, although the file's masks don't."""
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


def pair_bodies(robot_model: RobotModel, bodies: BodyPairs) -> None:
    """Makes the solid geoms of each of those pairs of bodies collide, unless they overlap in the stance."""
    model = robot_model.model
    data = robot_model.posed(robot_model.rest)
    solids = robot_model.solids
    for pair in bodies:
        sides = [solids[model.geom_bodyid[solids] == model.body(body).id] for body in pair]
        for one, other in itertools.product(*sides):
            if mujoco.mj_geomDistance(model, data, one, other, _SLACK, None) > 0:
                names = {"geomname1": model.geom(one).name, "geomname2": model.geom(other).name}
                robot_model.spec.add_pair(**names, condim=3, margin=0, gap=0)


def exclude_overlaps(robot_model: RobotModel) -> BodyPairs:
    """Excludes and returns the pairs of bodies that overlap in the stance, which would jam the joints between them."""
    model = robot_model.model
    data = robot_model.posed(robot_model.rest)
    mujoco.mj_collision(model, data)
    overlapping = {frozenset(model.geom(geom).name for geom in pair) for pair in data.contact.geom}
    for pair in robot_model.spec.pairs:
        if frozenset((pair.geomname1, pair.geomname2)) in overlapping:
            robot_model.spec.delete(pair)
    excluded = {frozenset((each.bodyname1, each.bodyname2)) for each in robot_model.spec.excludes}
    bodies = np.unique(np.sort(model.geom_bodyid[data.contact.geom], axis=1), axis=0)
    pairs = tuple((model.body(one).name, model.body(other).name) for one, other in bodies)
    for one, other in pairs:
        if frozenset((one, other)) not in excluded:
            robot_model.spec.add_exclude(bodyname1=one, bodyname2=other)
    return pairs


def count_foot_contacts(robot_model: RobotModel) -> int:
    """Returns how many contacts the feet can have when they stand flat, up to 8 for each foot."""
    kinds = robot_model.model.geom_type[robot_model.solids[robot_model.soles[robot_model.solids]]]
    each = np.select([kinds == mujoco.mjtGeom.mjGEOM_SPHERE, kinds == mujoco.mjtGeom.mjGEOM_CAPSULE], [1, 2], 4)
    return min(int(each.sum()), 8 * len(robot_model.feet))


def make_feet_solid(robot_model: RobotModel) -> None:
    """Makes the feet collide, for a file that leaves all contacts with the floor to the `<pair>`s of a scene file."""
    for foot in robot_model.feet:
        sole = np.flatnonzero(robot_model.sole(foot))
        primitives = sole[robot_model.model.geom_type[sole] != mujoco.mjtGeom.mjGEOM_MESH]
        _make_solid(robot_model, primitives if len(primitives) else sole)


def make_falls_visible(robot_model: RobotModel, masked: set[str]) -> None:
    """Makes more geoms collide, so that a fall can be detected as a part other than a foot touching the floor.

    Files that are tuned for speed let little but the feet collide. If the trunk has none of the `masked` geoms, the
    other geoms are made solid. Meshes are usually only visual, so they are left out unless the trunk has nothing else.
    """
    model = robot_model.model
    trunk = _trunk(robot_model)
    if any(model.geom(index).name in masked for index in np.flatnonzero(trunk)):
        return
    clear = _clear_of_the_floor(robot_model)
    is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
    chosen = clear & ~is_mesh
    if not (chosen & trunk).any():
        chosen |= clear & ~np.isin(model.geom_bodyid, model.geom_bodyid[chosen])
    _make_solid(robot_model, np.flatnonzero(chosen))


def make_falls_visible_in_format_1(robot_model: RobotModel) -> None:
    """The rule that robots stored in format 1 were trained under. It applies only if nothing but the feet collides."""
    if robot_model.soles[robot_model.solids].all():
        clear = _clear_of_the_floor(robot_model)
        primitives = clear & (robot_model.model.geom_type != mujoco.mjtGeom.mjGEOM_MESH)
        _make_solid(robot_model, np.flatnonzero(primitives if primitives.any() else clear))


def _trunk(robot_model: RobotModel) -> np.ndarray:
    """Returns a mask of the geoms on the heaviest rigid part that has a geom and isn't a foot."""
    model = robot_model.model
    parts = model.body_weldid[model.geom_bodyid]
    masses = np.bincount(model.body_weldid, model.body_mass)[parts] * ~robot_model.soles
    return (parts == parts[masses.argmax()]) & ~robot_model.soles


def _clear_of_the_floor(robot_model: RobotModel) -> np.ndarray:
    """Returns a mask of the geoms that are above the floor in the stance, without those of the feet.

    A geom that reaches down to the soles is a marker or a cover, and would count as a fall if it collided.
    """
    depths = robot_model.depths(robot_model.posed(robot_model.rest), np.arange(1, robot_model.model.ngeom))
    return np.r_[False, depths < robot_model.height - _SLACK] & ~robot_model.soles


def _make_solid(robot_model: RobotModel, geoms: np.ndarray) -> None:
    names = {robot_model.model.geom(index).name for index in geoms}
    for geom in robot_model.spec.geoms:
        if geom.name in names and not geom.contype:
            geom.contype = SOLID
