"""Features, and the observations that several tasks share.

Every entry has a name and a mirror image, and none depends on the orientation of the world's axes.

Tasks call these functions with JAX's arrays, and bots call them with NumPy's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from arena.bodies.body import Axis
from arena.bodies.joint_layout import JointLayout
from arena.bodies.robot_model import Foot, Joint
from arena.observations.inputs import ObservationInputs
from arena.scene.ball import Ball
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array, library

# Entries are scaled to about 1, so that a policy can use a new entry before its normaliser has statistics for it.
PER_RADIAN_PER_SECOND = 0.2
PER_METRE = 0.5
_TARGET_HORIZON = 2.0  # metres, past which all targets look equally far
REACH = 1.6  # metres, past which nothing is nearby


class Feature(NamedTuple):
    """A group of named entries of `obs["state"]`, with a row of values for each player."""

    signs: dict[str, float]
    """Each entry's name, and whether a left-right reflection keeps (1) or negates (-1) it."""
    values: Float[Array, "players entries"]

    @staticmethod
    def scalar(name: str, values: Shaped[Array, " players"]) -> "Feature":
        """Makes a feature of one number or flag for each player, which a left-right reflection leaves unchanged."""
        return Feature({name: 1.0}, values[..., None].astype(np.float32))

    @staticmethod
    def vector(name: str, values: Float[Array, "players axes"], axial: bool = False) -> "Feature":
        """Makes a feature of a vector in the heading frame. An angular velocity is `axial`."""
        return vector(name, values, axial)


class EntityFeatures(NamedTuple):
    """The contents of `obs["entities"]` and `obs["mask"]`: a row for each player or object that a player observes."""

    signs: dict[str, float]
    """The name of each entry of a row, and whether a left-right reflection keeps (1) or negates (-1) it."""
    values: Float[Array, "players entities entries"]
    mask: Bool[Array, "players entities"]
    """Which rows hold an entity. The others are padding."""


def scalar(name: str, values: Float[Array, " players"]) -> Feature:
    """Makes a feature of one entry, which a left-right reflection leaves unchanged."""
    return Feature({name: 1.0}, values[:, None])


def vector(name: str, values: Float[Array, "players axes"], axial: bool = False) -> Feature:
    """Makes a feature of a vector in the root's frame or the heading frame.

    An `axial` vector, such as an angular velocity, has the opposite signs under a reflection.
    """
    signs = zip("xyz"[: values.shape[1]], (-1.0, 1.0, -1.0) if axial else (1.0, -1.0, 1.0), strict=False)
    return Feature({f"{name}.{axis}": sign for axis, sign in signs}, values)


def per_joint(name: str, axes: Sequence[Axis | Joint], values: Float[Array, "players joints"]) -> Feature:
    """Makes a feature with one entry for each joint."""
    return Feature({f"{name}.{axis.name}": axis.mirror_sign for axis in axes}, values)


def twins(joint_layout: JointLayout, others: Sequence[str] = ()) -> dict[str, str]:
    """Maps each entry that is named after a joint or a foot to the name of its mirror image.

    It covers the bodies' own entries, and those of `others` whose names end as a joint's or a foot's does.
    """
    kinds: dict[str, Sequence[Joint | Foot]] = {
        "angle": joint_layout.joints,
        "speed": joint_layout.joints,
        "down": joint_layout.feet,
    }
    prefixes = {f"{whose}{kind}.": parts for whose in ("", "opponent.") for kind, parts in kinds.items()}
    found = {prefix + part.name: prefix + part.twin for prefix, parts in prefixes.items() for part in parts}
    named: list[Joint | Foot] = [*joint_layout.feet, *joint_layout.joints]
    for part in named:
        found |= {name: name.removesuffix(part.name) + part.twin for name in others if name.endswith(f".{part.name}")}
    return found


def _pose(prefix: str, players: Players, joint_layout: JointLayout, facing: Float[Array, "players 2"]) -> list[Feature]:
    """Describes a body's pose and velocity. The joint angles of `players` must be measured from their stances."""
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


def role_features(roles: Sequence[str]) -> list[Feature]:
    """Returns a one-hot code of each player's role, or no features if all players have the same role."""
    kinds = dict.fromkeys(roles)
    return [scalar(f"role.{kind}", (np.array(roles) == kind).astype(np.float32)) for kind in kinds if len(kinds) > 1]


def own_body(players: Players, joint_layout: JointLayout) -> list[Feature]:
    """Describes each player's own body. Every humanoid task's observation begins with these features."""
    speeds = per_joint("speed", joint_layout.joints, players.joint_speeds * PER_RADIAN_PER_SECOND)
    return [
        *_pose("", _from_stance(players, joint_layout), joint_layout, players.heading),
        speeds,
        *role_features(joint_layout.roles),
    ]


def last_action(joint_layout: JointLayout, action: Float[Array, "players joints"]) -> Feature:
    """Describes the action that each player last chose, before any delay. It is zero when an episode starts."""
    return per_joint("last_action", joint_layout.joints, action)


def target(players: Players, place: Float[Array, "players 2"]) -> list[Feature]:
    """Describes where each player should go. A walking policy can play a game that shows the opponent as the target."""
    offset = frames.to_heading(players.heading, place - players.xy)
    distance = library(offset).minimum(frames.length(offset), _TARGET_HORIZON)
    return [vector("target.direction", frames.direction(offset)), scalar("target.distance", distance)]


def target_features(inputs: ObservationInputs) -> list[Feature]:
    """What a player that walks to a target observes besides its own body."""
    return target(inputs.players, inputs.target)


def fading(offset: Float[Array, "players 2"]) -> Float[Array, " players"]:
    """1 within half of `REACH`, falling to 0 at `REACH`."""
    return library(offset).clip(2 * (1 - frames.length(offset) / REACH), 0.0, 1.0)


def nearby(name: str, players: Players, offset: Float[Array, "players 2"]) -> list[Feature]:
    """Describes an object at `offset`. The entries fade to zero with distance, so a distant object looks like none."""
    offset = frames.to_heading(players.heading, offset)
    nearness = fading(offset)
    return [scalar(f"nearby.{name}", nearness), vector(f"nearby.{name}.offset", offset * nearness[:, None])]


def nearby_ball(players: Players, ball: Ball) -> list[Feature]:
    """Describes the ball if it is within reach of the feet."""
    return nearby("ball", players, ball.position[None, :2] - players.xy)


def ball(players: Players, ball: Ball) -> list[Feature]:
    return [
        seen("ball.offset", players, ball.position[None] - players.position),
        seen("ball.velocity", players, library(players.xy).stack(len(players.xy) * [ball.velocity])),
        *nearby_ball(players, ball),
    ]


def seen(name: str, players: Players, world_vector: Float[Array, "players axes"]) -> Feature:
    """Makes a feature of a world vector, which is scaled and expressed in each player's heading frame."""
    return vector(name, frames.to_heading(players.heading, world_vector * PER_METRE))


def opponent(players: Players, joint_layout: JointLayout) -> list[Feature]:
    """Describes the other player's body, in a game of two players."""
    opponents = Players(*(values[::-1] for values in _from_stance(players, joint_layout)))
    return [
        *_pose("opponent.", opponents, joint_layout, players.heading),
        vector("opponent.heading", frames.to_heading(players.heading, opponents.heading)),
        scalar("opponent.touching", players.touching.astype(np.float32)),
    ]
