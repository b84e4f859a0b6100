"""The contact forces and the distances between a player and the other players or the props."""

import itertools
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from arena.bodies.body import ROOT
from arena.bodies.kinematics import Capsules, Skeleton
from arena.engines import Physics
from arena.scene.scene import NET_FORCE, Scene, sense_contacts
from arena.utils import frames

FAR = 10.0
"""The largest gap that is reported, in metres. It is also the gap of a player who is alone."""


def sense_forces(spec: mujoco.MjSpec, players: int, props: Sequence[str]) -> None:
    tree = mujoco.mjtObj.mjOBJ_XBODY
    for one, other in _pairs(players, props):
        sense_contacts(spec, f"{one}/force/{other}", (tree, one), (tree, other), NET_FORCE)


def forces(scene: Scene, props: Sequence[str], physics: Physics) -> Float[Array, " players"]:
    """Returns the largest force between each player and any other body, in newtons.

    Forces are averaged over the last control step.
    """
    pairs = list(_pairs(scene.num_players, props))
    starts = np.array([scene.model.sensor(f"{one}/force/{other}").adr[0] for one, other in pairs], int)
    newtons = frames.length(physics.contacts[starts[:, None] + np.arange(3)[None]]) / scene.physics.substeps
    involved = np.array([[root in pair for pair in pairs] for root in _roots(scene.num_players)], bool)
    return jnp.where(involved, newtons[None], 0.0).max(axis=1, initial=0.0)


def gaps(scene: Scene, props: Capsules, physics: Physics) -> Float[Array, " players"]:
    """Returns the distance in metres from each player's surface to the nearest player or prop.

    An overlap is negative.
    """
    skeleton = Skeleton(scene.joint_layout.humanoid("Measuring a gap"))
    count = scene.num_players
    bodies = skeleton.capsules(skeleton.pose(physics.qpos[: count * (7 + len(scene.stance))].reshape(count, -1)))
    shapes = bodies.radius.shape[1]
    own = Capsules(*(part.reshape(count * shapes, *part.shape[2:]) for part in bodies))
    every = Capsules(*map(jnp.concatenate, zip(own, props, strict=True)))
    owners = np.r_[np.repeat(np.arange(count), shapes), np.full(len(props.radius), -1)]
    apart = _between(Capsules(*(part[:, None] for part in own)), Capsules(*(part[None] for part in every)))
    apart = jnp.where(owners[: count * shapes, None] == owners[None], FAR, apart)
    return apart.reshape(count, -1).min(axis=1, initial=FAR)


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


def _roots(players: int) -> list[str]:
    return [f"{player}/{ROOT}" for player in range(players)]


def _pairs(players: int, props: Sequence[str]) -> Iterator[tuple[str, str]]:
    yield from itertools.combinations(_roots(players), 2)
    yield from itertools.product(_roots(players), props)
