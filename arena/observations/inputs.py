"""What a game's observation is computed from. A task fills it with JAX's arrays, and a bot with NumPy's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxtyping import Bool, Float

from arena.bodies.joint_layout import JointLayout
from arena.scene.ball import Ball
from arena.scene.players import Players
from arena.utils.arrays import Array


class ObservationInputs(NamedTuple):
    """The state of one world at one moment. An optional field is None in a task that has no use for it."""

    rules: Mapping[str, Any]
    """The task's settings, by name."""
    joint_layout: JointLayout
    positions: tuple[str, ...]
    """Each player's position in the game, such as `keeper`."""
    players: Players
    time_left: Float[Array, ""]
    """The share of the episode that is left, from 1 at its start to 0 at its end."""
    target: Float[Array, "players 2"] | None = None
    """The point on the floor that each player should go to."""
    has_fallen: Bool[Array, " players"] | None = None
    """Whether each player has fallen at any time in this episode."""
    ball: Ball | None = None
    lead: Float[Array, " players"] | None = None
    """The goals by which each player's team was ahead when the episode began."""
    seconds_after: Float[Array, ""] | float = 0.0
    """The seconds of the match that will be left when the episode's time runs out."""
