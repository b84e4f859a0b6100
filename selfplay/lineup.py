"""Who controls which player in a group of worlds."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from arena.errors import DohyoError
from arena.protocol import Task

T = TypeVar("T")


class Lineup:
    """In the first `pool_worlds`, a frozen opponent has one team. The learner has every other player.

    The learner's side alternates from world to world. All of this is fixed before compiling, so a frozen
    player's experience is never gathered, let alone trained on.
    """

    def __init__(self, task: Task, worlds: int, self_play_share: float) -> None:
        teams = np.array(task.teams)
        if len(set(task.roles)) > 1 or (task.is_game and 2 * teams.sum() != len(teams)):
            raise DohyoError("Training needs players of one role, in one team or in two of equal size.")
        self.pool_worlds = int(np.ceil(worlds * (1 - self_play_share) - 1e-9)) if task.is_game else 0
        frozen = np.zeros((worlds, len(teams)), bool)
        frozen[: self.pool_worlds] = teams[None] != np.arange(self.pool_worlds)[:, None] % 2
        self.learners = np.nonzero(~frozen)
        self.frozen = tuple(index.reshape(self.pool_worlds, len(teams) // 2) for index in np.nonzero(frozen))
        self.captains = np.argmax(~frozen, axis=1)
        """For each world, a player that the learner controls."""
        self._shape = frozen.shape

    def of_learners(self, tree: T) -> T:
        """Leaves shaped (worlds, players, ...), cut down to (learners, ...)."""
        return jax.tree.map(lambda leaf: leaf[self.learners], tree)

    def join(self, learners: Array, frozen: Array | None) -> Array:
        """Both parties' actions, as (worlds, players, ...)."""
        actions = jnp.zeros(self._shape + learners.shape[1:], learners.dtype).at[self.learners].set(learners)
        return actions if frozen is None else actions.at[self.frozen].set(frozen)
