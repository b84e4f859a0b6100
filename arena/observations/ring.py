"""The sumo ring, for tasks and for bots."""

from typing import NamedTuple

from jaxtyping import Float

from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array


class Ring(NamedTuple):
    """At one moment. It is centred on the origin, and shrinks steadily as the clock runs from 1 to 0."""

    first_radius: float
    final_radius: float
    time_left: Float[Array, ""]

    @property
    def radius(self) -> Float[Array, ""]:
        return self.final_radius + (self.first_radius - self.final_radius) * self.time_left

    def margin(self, players: Players) -> Float[Array, " players"]:
        """Metres by which each pelvis is inside it."""
        return self.radius - frames.length(players.xy)
