"""Who controls which player in a group of worlds."""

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
    """In the first `pool_worlds`, a frozen opponent has one team. The learner has every other player.

    The learner's side alternates from world to world. If that leaves one world over, its side there alternates from
    bout to bout. A frozen player's experience is never gathered, let alone trained on.
    """

    def __init__(self, task: Task, worlds: int, self_play_share: float) -> None:
        teams = np.array(task.teams)
        if task.is_game and 2 * teams.sum() != len(teams):
            raise DohyoError("Training needs players in one team, or in two of equal size.")
        self.frozen_roles = _frozen_roles(task)
        """Of the opponents in even and in odd worlds. Empty if all players have one role."""
        self.benches = len(self.frozen_roles) or 1
        """One for each of those roles."""
        if worlds < self.benches:
            raise DohyoError("A game with two roles needs two worlds in each group. Raise num_envs.")
        wanted = int(np.ceil(worlds * (1 - self_play_share) / self.benches - 1e-9)) if task.is_game else 0
        self.pool_worlds = self.benches * min(wanted, worlds // self.benches)
        frozen = np.zeros((worlds, len(teams)), bool)
        frozen[: self.pool_worlds] = teams[None] != np.arange(self.pool_worlds)[:, None] % 2
        self.learners: tuple[Any, ...] = np.nonzero(~frozen)
        self.learner_roles = np.array(task.roles)[self.learners[1]]
        by_world = (indices.reshape(self.pool_worlds, len(teams) // 2) for indices in np.nonzero(frozen))
        self.frozen: tuple[Any, ...] = tuple(map(self.by_bench, by_world))
        """Indices of worlds and of players, shaped (benches, worlds, players)."""
        self.captains = np.argmax(~frozen, axis=1)
        """For each world, a player that the learner controls."""
        self._shape = frozen.shape
        self._teams = teams

    def with_sides(self, swapped: Bool[Array, ""]) -> "Matchmaking":
        """This lineup, but if `swapped`, the learner and its opponent have changed teams in the last pool world."""
        by_team = np.argsort(self._teams, kind="stable")
        counterparts = np.empty_like(by_team)
        counterparts[by_team] = np.roll(by_team, len(by_team) // 2)

        def move(worlds: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, Array]:
            return worlds, jnp.where(swapped & (worlds == self.pool_worlds - 1), counterparts[players], players)

        matchmaking = copy.copy(self)
        matchmaking.learners = move(*self.learners)
        matchmaking.frozen = move(*self.frozen)
        _, matchmaking.captains = move(np.arange(len(self.captains)), self.captains)
        return matchmaking

    def of_learners(self, tree: T) -> T:
        """Leaves shaped (worlds, players, ...), cut down to (learners, ...)."""
        return jax.tree.map(lambda leaf: leaf[self.learners], tree)

    def by_bench(self, tree: T) -> T:
        """Leaves shaped (worlds, ...), cut down to the pool's worlds as (benches, worlds, ...)."""
        rows = np.arange(self.pool_worlds).reshape(-1, self.benches).T
        return jax.tree.map(lambda leaf: leaf[rows], tree)

    def join(self, learners: Array, frozen: Array | None) -> Array:
        """Both parties' actions, as (worlds, players, ...)."""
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
