"""Assigns the players in a group of worlds to the learner or to frozen opponents."""

import copy
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from arena.mdp.protocol import Task
from arena.utils.errors import DohyoError

T = TypeVar("T")


class Matchmaking:
    """In the first `pool_worlds` worlds, a frozen opponent controls one team. The learner controls everyone else.

    The learner's side alternates from world to world. If one world is left over, the side there alternates from bout to
    bout. The learner doesn't learn from a frozen player's experience.
    """

    def __init__(self, task: Task, worlds: int, self_play_share: float) -> None:
        teams = np.array(task.teams)
        if task.is_game and 2 * teams.sum() != len(teams):
            raise DohyoError("Training needs players in one team, or in two of equal size.")
        self.frozen_roles = _frozen_roles(task)
        """The opponents' roles in even and in odd worlds. It is empty if all players have one role."""
        self.opponent_sets = len(self.frozen_roles) or 1
        """The number of sets of active opponents in a group. Each role has its own set."""
        if worlds < self.opponent_sets:
            raise DohyoError("A game with two roles needs two worlds in each group. Raise num_envs.")
        wanted = int(np.ceil(worlds * (1 - self_play_share) / self.opponent_sets - 1e-9)) if task.is_game else 0
        self.pool_worlds = self.opponent_sets * min(wanted, worlds // self.opponent_sets)
        frozen = np.zeros((worlds, len(teams)), bool)
        frozen[: self.pool_worlds] = teams[None] != np.arange(self.pool_worlds)[:, None] % 2
        self.learners: tuple[Any, ...] = np.nonzero(~frozen)
        self.learner_roles = np.array(task.roles)[self.learners[1]]
        by_world = (indices.reshape(self.pool_worlds, len(teams) // 2) for indices in np.nonzero(frozen))
        self.frozen: tuple[Any, ...] = tuple(map(self.by_opponent_set, by_world))
        """The indices of the frozen players' worlds and seats, each shaped (opponent sets, worlds, players)."""
        self.learner_seats = np.argmax(~frozen, axis=1)
        """For each world, a player that the learner controls."""
        self._shape = frozen.shape
        self._teams = teams

    def with_sides(self, swapped: Bool[Array, ""]) -> "Matchmaking":
        """A copy in which, if `swapped`, the learner and its opponent have changed teams in the last pool world."""
        by_team = np.argsort(self._teams, kind="stable")
        counterparts = np.empty_like(by_team)
        counterparts[by_team] = np.roll(by_team, len(by_team) // 2)

        def move(worlds: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, Array]:
            return worlds, jnp.where(swapped & (worlds == self.pool_worlds - 1), counterparts[players], players)

        matchmaking = copy.copy(self)
        matchmaking.learners = move(*self.learners)
        matchmaking.frozen = move(*self.frozen)
        _, matchmaking.learner_seats = move(np.arange(len(self.learner_seats)), self.learner_seats)
        return matchmaking

    @property
    def frozen_like_learners(self) -> tuple[Any, ...]:
        """The indices in `frozen`, flattened so that their roles repeat in the same order as the learner's do."""
        return tuple(indices[::-1].swapaxes(0, 1).ravel() for indices in self.frozen)

    def of_learners(self, tree: T) -> T:
        """Picks the learner's rows out of leaves shaped (worlds, players, ...), which gives (learners, ...)."""
        return jax.tree.map(lambda leaf: leaf[self.learners], tree)

    def by_opponent_set(self, tree: T) -> T:
        """Picks the pool's worlds out of leaves shaped (worlds, ...), which gives (opponent sets, worlds, ...)."""
        rows = np.arange(self.pool_worlds).reshape(-1, self.opponent_sets).T
        return jax.tree.map(lambda leaf: leaf[rows], tree)

    def join(self, learners: Array, frozen: Array | None) -> Array:
        """Merges the actions of the learner and the frozen players into one array, shaped (worlds, players, ...)."""
        actions = jnp.zeros(self._shape + learners.shape[1:], learners.dtype).at[self.learners].set(learners)
        return actions if frozen is None else actions.at[self.frozen].set(frozen)


def _frozen_roles(task: Task) -> tuple[str, ...]:
    if len(set(task.roles)) == 1:
        return ()
    role_of = dict(zip(task.teams, task.roles, strict=True))
    if tuple(role_of[team] for team in task.teams) != tuple(task.roles):
        raise DohyoError("Training needs all players of a team to have one role.")
    if missing := [f"role.{role}" for role in role_of.values() if f"role.{role}" not in task.spaces.features]:
        raise DohyoError(f"A game with two roles must show each player its own, and this one lacks {missing[0]}.")
    return role_of[1], role_of[0]
