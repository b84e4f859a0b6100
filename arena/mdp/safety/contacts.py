"""The contact forces and the distances between a player and the other players or the props."""

import itertools
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from arena.bodies.kinematics import Capsules
from arena.bodies.robot_model import RobotModel
from arena.bodies.robot_skeleton import RobotSkeleton
from arena.engines import Physics
from arena.scene.scene import NET_FORCE, Scene, player_trees, sense_contacts
from arena.utils import frames, trees

FAR = 10.0
"""The largest gap that is reported, in metres. It is also the gap of a player who is alone."""


def sense_forces(spec: mujoco.MjSpec, players: int, props: Sequence[str]) -> None:
    tree = mujoco.mjtObj.mjOBJ_XBODY
    for one, other in _pairs(_roots(spec, players), props):
        sense_contacts(spec, f"{one}/force/{other}", (tree, one), (tree, other), NET_FORCE)


def forces(scene: Scene, props: Sequence[str], physics: Physics) -> Float[Array, " players"]:
    """Returns the largest force between each player and any other body, in newtons.

    Forces are averaged over the last control step.
    """
    roots = _roots(scene.spec, scene.num_players)
    pairs = list(_pairs(roots, props))
    starts = np.array([scene.model.sensor(f"{one}/force/{other}").adr[0] for one, other in pairs], int)
    newtons = frames.length(physics.contacts[starts[:, None] + np.arange(3)[None]]) / scene.physics.substeps
    involved = np.array([[root in pair for pair in pairs] for root in roots], bool)
    return jnp.where(involved, newtons[None], 0.0).max(axis=1, initial=0.0)


def gaps(scene: Scene, props: Capsules, physics: Physics) -> Float[Array, " players"]:
    """Returns the distance in metres from each player's surface to the nearest player or prop.

    An overlap is negative.
    """
    layout = scene.joint_layout
    players = zip(layout.robot_models, layout.qpos_roots, strict=True)
    bodies = [_capsules(robot, physics.qpos[root:]) for robot, root in players]
    every = Capsules(*map(jnp.concatenate, zip(*bodies, props, strict=True)))
    owners = np.repeat(np.arange(len(bodies) + 1), [len(shapes.radius) for shapes in (*bodies, props)])
    nearest = []
    for player, own in enumerate(bodies):
        others = trees.take(every, (None, np.flatnonzero(owners != player)))
        nearest.append(_between(trees.take(own, (slice(None), None)), others).min(initial=FAR))
    return jnp.stack(nearest)


def _between(a: Capsules, b: Capsules) -> Array:
    """Returns the distance between the surfaces of capsules.

    The nearest points of two segments are found as those of their lines, clamped first to one segment and then to the
    other.
    """
    u = a.end - a.start
    v = b.end - b.start
    w = a.start - b.start
    uu, uv, vv, uw, vw = ((x * y).sum(axis=-1) for x, y in ((u, u), (u, v), (v, v), (u, w), (v, w)))

    def share(part: Array, whole: Array) -> Array:
        return jnp.clip(part / jnp.maximum(whole, 1e-12), 0.0, 1.0)

    along_b = share(uv * share(uv * vw - vv * uw, uu * vv - uv**2) + vw, vv)
    along_a = share(uv * along_b - uw, uu)
    return frames.length(w + along_a[..., None] * u - along_b[..., None] * v) - a.radius - b.radius


def _capsules(robot: RobotModel, qpos: Float[Array, " nq"]) -> Capsules:
    """Returns a player's shapes. `qpos` is the scene's, from that player's root on."""
    skeleton = RobotSkeleton(robot)
    return trees.take(skeleton.capsules(skeleton.pose(skeleton.from_model(qpos[None]))), 0)


def _roots(spec: mujoco.MjSpec, players: int) -> list[str]:
    return [name for _, name in player_trees(spec, players)]


def _pairs(roots: Sequence[str], props: Sequence[str]) -> Iterator[tuple[str, str]]:
    yield from itertools.combinations(roots, 2)
    yield from itertools.product(roots, props)
