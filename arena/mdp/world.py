"""What rules, rewards and observations read: the world, player by player."""

import dataclasses
from typing import Any, Self

import jax
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from arena.engines import Physics
from arena.mdp.randomisation import DomainRandomisation
from arena.scene.players import Players

PerPlayer = Float[Array, " players"]


# It is no `struct.PyTreeNode`, so that a subclass can choose how it is flattened.
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class World:
    physics: Physics
    steps: Int[Array, "*worlds"]
    """Control steps since the episode began."""
    action: Float[Array, "*worlds players joints"]
    """The action that led here."""
    memory: Any
    """What one task keeps for itself, such as a target."""
    key: Array
    conditions: DomainRandomisation = dataclasses.field(default_factory=DomainRandomisation)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class Moment(struct.PyTreeNode):
    """A world, with its players already read."""

    world: World
    players: Players


class Step(struct.PyTreeNode):
    """One control step, as a reward term sees it."""

    before: Moment
    after: Moment
    outcome: Float[Array, " players"]
    terminated: Bool[Array, ""]
