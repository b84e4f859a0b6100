"""The sumo ring, and what a wrestler observes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxtyping import Float

from arena.observations.inputs import ObservationInputs
from arena.observations.observations import Feature, opponent, scalar, target, vector
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array, library


class Ring(NamedTuple):
    """The ring at one moment. It is centred on the origin, and shrinks steadily as `time_left` runs from 1 to 0."""

    first_radius: float
    final_radius: float
    time_left: Float[Array, ""]

    @classmethod
    def of(cls, rules: Mapping[str, Any], time_left: Float[Array, ""]) -> "Ring":
        """Builds the ring from a task's settings."""
        return cls(rules["ring_radius"], rules["final_radius"], time_left)

    @property
    def radius(self) -> Float[Array, ""]:
        return self.final_radius + (self.first_radius - self.final_radius) * self.time_left

    def margin(self, players: Players) -> Float[Array, " players"]:
        """Returns the distance in metres by which each pelvis is inside the ring. It is negative outside."""
        return self.radius - frames.length(players.xy)


def features(inputs: ObservationInputs) -> list[Feature]:
    """What each of the two wrestlers observes besides its own body."""
    players = inputs.players
    margin = Ring.of(inputs.rules, inputs.time_left).margin(players)
    return [
        *target(players, players.xy[::-1]),
        *opponent(players, inputs.joint_layout),
        vector("ring.centre", frames.to_heading(players.heading, -players.xy)),
        scalar("ring.margin", margin),
        scalar("opponent.margin", margin[::-1]),
        scalar("time_left", library(margin).full(2, inputs.time_left)),
    ]
