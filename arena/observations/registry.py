"""The observations that tasks and bots share, by name. An export records the name of its task's observation."""

from collections.abc import Callable
from typing import NamedTuple

from arena.observations import field, footwork, observations, positioning, soccer, sumo
from arena.observations.inputs import ObservationInputs
from arena.observations.observations import EntityFeatures, Feature
from arena.utils.registry import Registry


class ObservationGroup(NamedTuple):
    """What the players of one kind of task observe besides their own bodies."""

    features: Callable[[ObservationInputs], list[Feature]]
    entities: Callable[[ObservationInputs], EntityFeatures] | None = None
    player_counts: tuple[int, ...] | None = None
    """The numbers of players for which it is defined. None allows any number."""
    needs_ball: bool = False
    optional_features: Callable[[ObservationInputs], list[Feature]] = lambda inputs: []
    """Features that are observed only if `task.observations` names them."""

    def fits(self, inputs: ObservationInputs) -> bool:
        """Whether the scene has the players and the ball that this observation describes."""
        has_players = self.player_counts is None or len(inputs.positions) in self.player_counts
        return has_players and (inputs.ball is not None or not self.needs_ball)


OBSERVATIONS: Registry[ObservationGroup] = Registry(
    "observation",
    {
        "target": ObservationGroup(observations.target_features),
        "sumo": ObservationGroup(sumo.features, player_counts=(2,)),
        "field": ObservationGroup(field.features, player_counts=(2,)),
        "field_with_ball": ObservationGroup(field.features, player_counts=(2,), needs_ball=True),
        "soccer": ObservationGroup(
            soccer.features,
            soccer.entities,
            player_counts=(2, 4, 6),
            needs_ball=True,
            optional_features=lambda inputs: [*positioning.features(inputs), *footwork.features(inputs)],
        ),
    },
)
