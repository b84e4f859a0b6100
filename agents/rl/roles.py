"""Trains a separate agent for each role of a game, and presents them to the training loop as one."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from agents.policies.policy import Policy
from agents.rl.agent import Agent, Experience, Memories, Metrics
from arena.mdp.protocol import Observation
from arena.utils import trees


class EachRole(Agent):
    """Keeps a separate state of `agent` for each role. Each state learns only from that role's players.

    `seats` gives the role of each player in an `Experience`. If there are more players than seats, the pattern repeats.
    """

    def __init__(self, agent: Agent, seats: Sequence[str]) -> None:
        super().__init__(agent.settings, agent.spaces)
        self._agent = agent
        self._seats = np.array(seats)
        self._roles = sorted(set(seats))

    def init(self, key: Array, parent: Policy | None = None) -> dict[str, Any]:
        return {
            role: self._agent.init(jax.random.fold_in(key, index), parent and parent.for_role(role))
            for index, role in enumerate(self._roles)
        }

    def policy(self, state: dict[str, Any]) -> Policy:
        return Policy.of_roles({role: self._agent.policy(own) for role, own in state.items()})

    def blank_memories(self, players: int) -> Memories | None:
        return self._agent.blank_memories(players)

    def remember(self, state: dict[str, Any], memories: Memories, obs: Observation) -> Memories:
        seats = np.resize(self._seats, len(obs["state"]))
        for role in self._roles:
            own = self._agent.remember(state[role], memories, obs)
            memories = trees.select(jnp.asarray(seats == role), own, memories)
        return memories

    def for_acting(self, state: dict[str, Any]) -> dict[str, Any]:
        return {role: self._agent.for_acting(own) for role, own in state.items()}

    def update(
        self, state: dict[str, Any], experience: Experience, key: Array, progress: Array, axis_name: str | None = None
    ) -> tuple[dict[str, Any], Metrics]:
        seats = np.resize(self._seats, experience.reward.shape[1])
        updated = {}
        metrics: Metrics = {}
        for index, role in enumerate(self._roles):
            own = jax.tree.map(lambda leaf, role=role: leaf[:, np.flatnonzero(seats == role)], experience)
            updated[role], figures = self._agent.update(
                state[role], own, jax.random.fold_in(key, index), progress, axis_name
            )
            metrics |= {f"{name}/{role}": value for name, value in figures.items()}
        return updated, metrics
