"""What a player sees. Every entry has a name and a mirror image, and nothing depends on the world's axes.

This is the one definition: tasks call it with JAX's arrays, and bots with NumPy's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from arena import frames
from arena.arrays import Array, library
from arena.body import FEET, Axis
from arena.field import FORWARD, Field
from arena.players import Players
from arena.ring import Ring

# Entries are scaled to about 1, so that a policy can meet new ones before its normaliser has.
_PER_RADIAN_PER_SECOND = 0.2
_PER_METRE = 0.5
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
    stance = np.array([[axis.stance for axis in axes]], np.float32)
    return [
        scalar(f"{prefix}height", players.position[:, 2]),
        vector(f"{prefix}up", frames.up_in_body(players.orientation)),
        vector(f"{prefix}velocity", frames.to_heading(facing, players.velocity)),
        vector(f"{prefix}spin", players.spin * _PER_RADIAN_PER_SECOND, axial=True),
        per_joint(f"{prefix}angle", axes, players.joint_angles - stance),
        Feature({f"{prefix}down.{foot}": 1.0 for foot in FEET}, players.feet_down.astype(np.float32)),
    ]


def own_body(players: Players, axes: Sequence[Axis]) -> list[Feature]:
    speeds = per_joint("speed", axes, players.joint_speeds * _PER_RADIAN_PER_SECOND)
    return [*_pose("", players, axes, players.heading), speeds]


def target(players: Players, place: Float[Array, "players 2"]) -> list[Feature]:
    """Where to go. A game that shows its opponent as the target can be played by a walker."""
    offset = frames.to_heading(players.heading, place - players.xy)
    distance = library(offset).minimum(frames.length(offset), _TARGET_HORIZON)
    return [vector("target.direction", frames.direction(offset)), scalar("target.distance", distance)]


def bout(players: Players, axes: Sequence[Axis], ring: Ring) -> list[Feature]:
    """What each of two wrestlers sees besides its own body."""
    margin = ring.margin(players)
    return [
        *target(players, players.xy[::-1]),
        *_opponent(players, axes),
        vector("ring.centre", frames.to_heading(players.heading, -players.xy)),
        scalar("ring.margin", margin),
        scalar("opponent.margin", margin[::-1]),
        scalar("time_left", library(margin).full(2, ring.time_left)),
    ]


def field(players: Players, axes: Sequence[Axis], field: Field) -> list[Feature]:
    """What each of two players on a field sees besides its own body."""
    xp, to_go, out = library(players.xy), field.to_go(players) * _PER_METRE, field.out.astype(np.float32)

    def seen(name: str, world_vector: Float[Array, "players axes"]) -> Feature:
        return vector(name, frames.to_heading(players.heading, world_vector * _PER_METRE))

    features = [
        *target(players, field.targets(players)),
        *_opponent(players, axes),
        seen("opponent.offset", players.xy[::-1] - players.xy),
        seen("field.forward", FORWARD),
        # To the X axis and not to the centre, so that a network needn't work out how far it is to one side.
        seen("field.middle", players.xy * (np.abs(FORWARD) - 1)),
        scalar("field.to_go", to_go),
        scalar("opponent.to_go", to_go[::-1]),
        scalar("out", out),
        scalar("opponent.out", out[::-1]),
        scalar("time_left", xp.full(2, field.time_left)),
    ]
    if field.ball is not None:
        features.append(seen("ball.offset", field.ball.position[None] - players.position))
        features.append(seen("ball.velocity", xp.stack(2 * [field.ball.velocity])))
    if len(set(field.roles)) > 1:
        features += [
            scalar(f"role.{role}", flags) for role, flags in zip(field.roles, np.eye(2, dtype=np.float32), strict=True)
        ]
    return features


def _opponent(players: Players, axes: Sequence[Axis]) -> list[Feature]:
    opponents = Players(*(values[::-1] for values in players))
    return [
        *_pose("opponent.", opponents, axes, players.heading),
        vector("opponent.heading", frames.to_heading(players.heading, opponents.heading)),
        scalar("opponent.touching", players.touching.astype(np.float32)),
    ]
