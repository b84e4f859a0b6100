"""The state of a humanoid task, as its endings, rewards and observations read it."""

import dataclasses
from typing import Any, Generic, Self

import jax
from flax import struct
from jaxtyping import Array, Bool, Float, Int
from typing_extensions import TypeVar

from arena.engines import Physics
from arena.mdp.randomisation import DomainRandomisation
from arena.scene.players import Players

PerPlayer = Float[Array, " players"]
M = TypeVar("M", default=Any)
"""The type of a task's own state, which is called its memory."""


# It is no `struct.PyTreeNode`, so that a subclass can choose how it is flattened.
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class World(Generic[M]):
    """All that a humanoid task carries from one step to the next."""

    physics: Physics
    steps: Int[Array, "*worlds"]
    """The number of control steps since the episode began."""
    action: Float[Array, "*worlds players joints"]
    """The action of the step that led to this state."""
    memory: M
    """The task's own state, such as the position of a target."""
    key: Array
    conditions: DomainRandomisation = dataclasses.field(default_factory=DomainRandomisation)
    past: Float[Array, "*worlds players ages entries"] | None = None
    """What the players observed on the last few steps, with the current one first. It is None without a history."""

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class Moment(struct.PyTreeNode, Generic[M]):
    """A world, together with the state of its players as read from its physics."""

    world: World[M]
    players: Players

    @property
    def memory(self) -> M:
        """The task's own state."""
        return self.world.memory


class Step(struct.PyTreeNode, Generic[M]):
    """One control step, as a reward term sees it: the moments before and after, and how it ended."""

    before: Moment[M]
    after: Moment[M]
    """Its physics is new, but its memory is still that of `before`."""
    outcome: Float[Array, " players"]
    """1 for a win and -1 for a loss, on the step that decides the game. It is 0 otherwise."""
    terminated: Bool[Array, ""]
