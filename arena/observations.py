"""What a player sees. Every entry has a name and a mirror image, and nothing depends on the world's axes."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from arena import frames
from arena.body import FEET, Axis
from arena.world import Players

# Entries are scaled to about 1, so that a policy can meet new ones before its normaliser has.
_PER_RADIAN_PER_SECOND = 0.2
_TARGET_HORIZON = 2.0  # metres, past which all targets look equally far


class Feature(NamedTuple):
    """Some entries of `obs["state"]`."""

    signs: dict[str, float]
    """Each entry's name, and whether a left-right reflection keeps (1) or negates (-1) it."""
    values: Float[Array, "players entries"]


def scalar(name: str, values: Float[Array, " players"]) -> Feature:
    return Feature({name: 1.0}, values[:, None])


def vector(name: str, values: Float[Array, "players axes"], axial: bool = False) -> Feature:
    """A vector in the root's or the heading frame. An `axial` one, such as a spin, reflects the other way."""
    signs = zip("xyz"[: values.shape[1]], (-1.0, 1.0, -1.0) if axial else (1.0, -1.0, 1.0), strict=False)
    return Feature({f"{name}.{axis}": sign for axis, sign in signs}, values)


def per_joint(name: str, axes: Sequence[Axis], values: Float[Array, "players joints"]) -> Feature:
    return Feature({f"{name}.{axis.name}": axis.mirror_sign for axis in axes}, values)


def _pose(prefix: str, players: Players, axes: Sequence[Axis], facing: Float[Array, "players 2"]) -> list[Feature]:
    stance = jnp.array([[axis.stance for axis in axes]], jnp.float32)
    return [
        scalar(f"{prefix}height", players.position[:, 2]),
        vector(f"{prefix}up", frames.up_in_body(players.orientation)),
        vector(f"{prefix}velocity", frames.to_heading(facing, players.velocity)),
        vector(f"{prefix}spin", players.spin * _PER_RADIAN_PER_SECOND, axial=True),
        per_joint(f"{prefix}angle", axes, players.joint_angles - stance),
        Feature({f"{prefix}down.{foot}": 1.0 for foot in FEET}, players.feet_down.astype(jnp.float32)),
    ]


def own_body(players: Players, axes: Sequence[Axis]) -> list[Feature]:
    speeds = per_joint("speed", axes, players.joint_speeds * _PER_RADIAN_PER_SECOND)
    return [*_pose("", players, axes, players.heading), speeds]


def target(players: Players, place: Float[Array, "players 2"]) -> list[Feature]:
    """Where to go. A game that shows its opponent as the target can be played by a walker."""
    offset = frames.to_heading(players.heading, place - players.xy)
    distance = jnp.minimum(frames.length(offset), _TARGET_HORIZON)
    return [vector("target.direction", frames.direction(offset)), scalar("target.distance", distance)]


def opponent(players: Players, opponents: Players, axes: Sequence[Axis]) -> list[Feature]:
    return [
        *_pose("opponent.", opponents, axes, players.heading),
        vector("opponent.heading", frames.to_heading(players.heading, opponents.heading)),
        scalar("opponent.touching", players.touching.astype(jnp.float32)),
    ]
