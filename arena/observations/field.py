"""The field of the games that are won at a line, and what their players observe. Team 0 heads for +X, team 1 for -X."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from arena.observations.inputs import ObservationInputs
from arena.observations.observations import PER_METRE, Feature, ball, opponent, role_features, scalar, seen, target
from arena.scene.ball import Ball
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array, library

FORWARD = np.array([[1.0, 0.0], [-1.0, 0.0]], np.float32)
KEEPER_STEP = 0.8  # metres in front of the goal line
_NET = 0.3  # Shots aim this many metres behind the line, so that a shot from beside a post still goes in.
_RUN_OUT = 2.0  # A runner's target is this many metres past the line, so that it doesn't slow down before it.


class Field(NamedTuple):
    """The state of the field at one moment."""

    roles: tuple[str, ...]
    line: float
    """The distance from the centre to the line at each end, in metres."""
    time_left: Float[Array, ""]
    out: Bool[Array, " players"]
    """Whether each player has fallen at any time in this episode."""
    ball: Ball | None = None
    teams: tuple[int, ...] = (0, 1)

    @classmethod
    def of(cls, inputs: ObservationInputs) -> "Field":
        teams = inputs.joint_layout.teams
        return cls(inputs.positions, inputs.rules["line"], inputs.time_left, inputs.has_fallen, inputs.ball, teams)

    @property
    def forward(self) -> np.ndarray:
        return FORWARD[np.array(self.teams)]

    @property
    def rivals(self) -> np.ndarray:
        """For each pair of players, whether they are on opposite teams."""
        return np.not_equal.outer(self.teams, self.teams)

    @property
    def to_net(self) -> Float[Array, "players 2"]:
        """The direction from the ball to the goal that each player attacks."""
        assert self.ball is not None
        return frames.direction(self.forward * np.float32(self.line + _NET) - self.ball.position[None, :2])

    def to_go(self, players: Players) -> Float[Array, " players"]:
        """Returns the distance in metres from each pelvis to the line that its team heads for."""
        return self.line - (players.xy * self.forward).sum(axis=1)

    def targets(self, players: Players) -> Float[Array, "players 2"]:
        """Returns a point for each player's role. Walking to it is a simple way to play that role."""
        forward = self.forward
        places = {
            "runner": players.xy + forward * (self.to_go(players)[:, None] + _RUN_OUT),
            "blocker": players.xy[::-1],
        }
        if self.ball is not None:
            ball = self.ball.position[None, :2] * np.ones_like(forward)
            keeper = ball * np.abs(forward[:, ::-1]) - forward * (self.line - KEEPER_STEP)
            places |= {"kicker": ball, "player": ball, "keeper": keeper}
        return library(players.xy).stack([places[role][player] for player, role in enumerate(self.roles)])


def features(inputs: ObservationInputs) -> list[Feature]:
    """What each of two players on a field observes besides its own body."""
    players = inputs.players
    return [
        *on_field(players, Field.of(inputs), np.array([1, 0])),
        *opponent(players, inputs.joint_layout),
        *role_features(inputs.positions),
    ]


def on_field(players: Players, field: Field, opponents: Int[Array, " players"]) -> list[Feature]:
    """Describes each player's place on the field, one opponent and the ball. `opponents` gives each one's opponent."""
    xp = library(players.xy)
    to_go = field.to_go(players) * PER_METRE
    out = field.out.astype(np.float32)
    found = [
        *target(players, field.targets(players)),
        seen("opponent.offset", players, players.xy[opponents] - players.xy),
        seen("field.forward", players, field.forward),
        # This points at the X axis, not at the centre, so it directly says how far the player is to one side.
        seen("field.middle", players, players.xy * (np.abs(field.forward) - 1)),
        scalar("field.to_go", to_go),
        scalar("opponent.to_go", to_go[opponents]),
        scalar("out", out),
        scalar("opponent.out", out[opponents]),
        scalar("time_left", xp.full(len(out), field.time_left)),
    ]
    return found if field.ball is None else found + ball(players, field.ball)
