"""What a player sees. Every entry has a name and a mirror image, and nothing depends on the world's axes.

This is the one definition: tasks call it with JAX's arrays, and bots with NumPy's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from arena.bodies.body import Axis
from arena.bodies.joint_layout import JointLayout
from arena.bodies.robot_model import Foot, Joint
from arena.observations import striking
from arena.observations.field import Field
from arena.observations.ring import Ring
from arena.scene.ball import Ball
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array, library

# Entries are scaled to about 1, so that a policy can meet new ones before its normaliser has.
PER_RADIAN_PER_SECOND = 0.2
PER_METRE = 0.5
_TARGET_HORIZON = 2.0  # metres, past which all targets look equally far
REACH = 1.6  # metres, past which nothing is nearby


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


def per_joint(name: str, axes: Sequence[Axis | Joint], values: Float[Array, "players joints"]) -> Feature:
    return Feature({f"{name}.{axis.name}": axis.mirror_sign for axis in axes}, values)


def twins(joint_layout: JointLayout) -> dict[str, str]:
    """The mirror image of each entry that is named after a joint or a foot."""
    kinds: dict[str, Sequence[Joint | Foot]] = {
        "angle": joint_layout.joints,
        "speed": joint_layout.joints,
        "down": joint_layout.feet,
    }
    prefixes = {f"{whose}{kind}.": parts for whose in ("", "opponent.") for kind, parts in kinds.items()}
    return {prefix + part.name: prefix + part.twin for prefix, parts in prefixes.items() for part in parts}


def _pose(prefix: str, players: Players, joint_layout: JointLayout, facing: Float[Array, "players 2"]) -> list[Feature]:
    """`players` have their joint angles measured from their stances."""
    return [
        scalar(f"{prefix}height", players.position[:, 2]),
        vector(f"{prefix}up", frames.up_in_body(players.orientation)),
        vector(f"{prefix}velocity", frames.to_heading(facing, players.velocity)),
        vector(f"{prefix}spin", players.spin * PER_RADIAN_PER_SECOND, axial=True),
        per_joint(f"{prefix}angle", joint_layout.joints, players.joint_angles),
        Feature({f"{prefix}down.{foot.name}": 1.0 for foot in joint_layout.feet}, players.feet_down.astype(np.float32)),
    ]


def _from_stance(players: Players, joint_layout: JointLayout) -> Players:
    return players._replace(joint_angles=players.joint_angles - joint_layout.table("stance"))


def _roles(roles: Sequence[str]) -> list[Feature]:
    """Nothing, if all players have the same."""
    kinds = dict.fromkeys(roles)
    return [scalar(f"role.{kind}", (np.array(roles) == kind).astype(np.float32)) for kind in kinds if len(kinds) > 1]


def own_body(players: Players, joint_layout: JointLayout) -> list[Feature]:
    speeds = per_joint("speed", joint_layout.joints, players.joint_speeds * PER_RADIAN_PER_SECOND)
    return [
        *_pose("", _from_stance(players, joint_layout), joint_layout, players.heading),
        speeds,
        *_roles(joint_layout.roles),
    ]


def target(players: Players, place: Float[Array, "players 2"]) -> list[Feature]:
    """Where to go. A game that shows its opponent as the target can be played by a walker."""
    offset = frames.to_heading(players.heading, place - players.xy)
    distance = library(offset).minimum(frames.length(offset), _TARGET_HORIZON)
    return [vector("target.direction", frames.direction(offset)), scalar("target.distance", distance)]


def nearby(name: str, players: Players, offset: Float[Array, "players 2"]) -> list[Feature]:
    """It fades to zeros with distance, which is also what no such thing looks like."""
    offset = frames.to_heading(players.heading, offset)
    nearness = library(offset).clip(2 * (1 - frames.length(offset) / REACH), 0.0, 1.0)
    return [scalar(f"nearby.{name}", nearness), vector(f"nearby.{name}.offset", offset * nearness[:, None])]


def nearby_ball(players: Players, ball: Ball) -> list[Feature]:
    """What a foot needs to know."""
    return nearby("ball", players, ball.position[None, :2] - players.xy)


def ball(players: Players, ball: Ball) -> list[Feature]:
    return [
        seen("ball.offset", players, ball.position[None] - players.position),
        seen("ball.velocity", players, library(players.xy).stack(len(players.xy) * [ball.velocity])),
        *nearby_ball(players, ball),
    ]


def shot(players: Players, ball: Ball, goal: Float[Array, "players 2"], others: striking.Bodies) -> list[Feature]:
    """How to send the ball in the direction `goal`, and who is in the way."""
    place = ball.position[None, :2] + 0 * goal
    return [
        vector("shot.goal", frames.to_heading(players.heading, goal)),
        vector("shot.run_up", frames.to_heading(players.heading, striking.run_up(players.xy, ball, goal))),
        *nearby("body", players, others.nearest(players.xy)),
        *nearby("body_to_ball", players, others.nearest(place)),
    ]


def bout(players: Players, joint_layout: JointLayout, ring: Ring) -> list[Feature]:
    """What each of two wrestlers sees besides its own body."""
    margin = ring.margin(players)
    return [
        *target(players, players.xy[::-1]),
        *_opponent(players, joint_layout),
        vector("ring.centre", frames.to_heading(players.heading, -players.xy)),
        scalar("ring.margin", margin),
        scalar("opponent.margin", margin[::-1]),
        scalar("time_left", library(margin).full(2, ring.time_left)),
    ]


def field(players: Players, joint_layout: JointLayout, field: Field) -> list[Feature]:
    """What each of two players on a field sees besides its own body."""
    return [*_on_field(players, field, np.array([1, 0])), *_opponent(players, joint_layout), *_roles(field.roles)]


def pitch(
    players: Players, field: Field, lead: Float[Array, " players"], match_left: Float[Array, ""]
) -> list[Feature]:
    """What each soccer player sees besides its own body. Of the others it sees only the nearest opponent."""
    assert field.ball is not None
    xp, goal = library(players.xy), field.forward * np.float32(field.line)
    gaps = frames.length(players.xy[:, None] - players.xy[None])
    nearest, place = xp.argmin(xp.where(field.rivals, gaps, np.inf), axis=1), field.ball.position[None, :2]
    others = np.nonzero(~np.eye(len(lead), dtype=bool))[1].reshape(len(lead), -1)
    return [
        *_on_field(players, field, nearest),
        seen("opponent.motion", players, players.velocity[nearest, :2]),
        seen("goal.offset", players, goal - players.xy),
        seen("goal.from_ball", players, frames.direction(goal - place)),
        *shot(players, field.ball, field.to_net, striking.Bodies.at(players.position, players.orientation, others)),
        scalar("score.lead", lead / 2),
        scalar("score.time_left", xp.full(len(lead), match_left)),
    ]


def _on_field(players: Players, field: Field, opponent: Int[Array, " players"]) -> list[Feature]:
    xp, to_go, out = library(players.xy), field.to_go(players) * PER_METRE, field.out.astype(np.float32)
    features = [
        *target(players, field.targets(players)),
        seen("opponent.offset", players, players.xy[opponent] - players.xy),
        seen("field.forward", players, field.forward),
        # To the X axis and not to the centre, so that a network needn't work out how far it is to one side.
        seen("field.middle", players, players.xy * (np.abs(field.forward) - 1)),
        scalar("field.to_go", to_go),
        scalar("opponent.to_go", to_go[opponent]),
        scalar("out", out),
        scalar("opponent.out", out[opponent]),
        scalar("time_left", xp.full(len(out), field.time_left)),
    ]
    return features if field.ball is None else features + ball(players, field.ball)


def seen(name: str, players: Players, world_vector: Float[Array, "players axes"]) -> Feature:
    return vector(name, frames.to_heading(players.heading, world_vector * PER_METRE))


def _opponent(players: Players, joint_layout: JointLayout) -> list[Feature]:
    opponents = Players(*(values[::-1] for values in _from_stance(players, joint_layout)))
    return [
        *_pose("opponent.", opponents, joint_layout, players.heading),
        vector("opponent.heading", frames.to_heading(players.heading, opponents.heading)),
        scalar("opponent.touching", players.touching.astype(np.float32)),
    ]
