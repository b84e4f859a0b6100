"""The opponents that one group of worlds is facing.

If every world drew its own snapshot, every world would need its own weights, and copying those costs more than running
them. So a group shares two opponents. New bouts go to the incoming one, while the outgoing one finishes the bouts that
it began. When it has none left, a new draw from the pool replaces it.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from agents import Policy
from agents.networks.attention import Entities
from agents.networks.distributions import Distribution
from agents.policies.beta import Sampling, draw
from arena.mdp.protocol import Observation
from arena.utils import trees
from selfplay.league.matchmaking import Matchmaking
from selfplay.league.pool import Pool
from selfplay.league.samplers import sample
from selfplay.league.settings import LeagueSettings


class ActiveOpponents(struct.PyTreeNode):
    """The incoming and the outgoing opponent of a group of worlds, in seats 0 and 1."""

    policies: Policy
    """Copies of the two policies, so that a bout can go on after its opponent has left the pool."""
    serials: Int[Array, "*groups 2"]
    incoming: Int[Array, "*groups"]
    seats: Int[Array, "*groups worlds"]
    """The seat of the opponent that each world is playing against."""
    sides_swapped: Bool[Array, "*groups"] | None = None
    """Whether the learner has the second team in the last world. It is None if the number of worlds is even."""
    memory: Float[Array, "*groups worlds players memory"] | None = None
    """The memory of each frozen player. It is None if the pool's policies are not recurrent."""

    @classmethod
    def create(cls, pool: Pool, groups: int, matchmaking: Matchmaking) -> "ActiveOpponents":
        """The active opponents of all groups, with the pool's newest member in every seat."""

        def facing(part: Pool) -> "ActiveOpponents":
            slots = jnp.full(2, jnp.argmax(part.serials))
            seats = jnp.zeros(matchmaking.pool_worlds // matchmaking.opponent_sets, jnp.int32)
            policies = trees.take(part.policies, slots)
            memory = policies.blank_memory(*matchmaking.frozen[0].shape[1:]) if policies.memory_size else None
            return cls(policies, part.serials[slots], jnp.zeros((), jnp.int32), seats, memory=memory)

        of_one_group = trees.stack([facing(part) for part in pool.parts()])
        opponents = trees.merge_axes(trees.repeat(of_one_group, groups))
        return (
            opponents.replace(sides_swapped=jnp.arange(groups) % 2 == 1) if matchmaking.pool_worlds % 2 else opponents
        )

    def act(self, obs: Observation, key: Array, beta: Sampling) -> tuple[Array, "ActiveOpponents"]:
        """Returns the frozen players' actions, and these opponents with their new memory."""

        def think(policy: Policy) -> tuple[Distribution, Array | None]:
            memory = None if self.memory is None else policy.remember(self.memory, obs["state"])
            return policy.distribution(obs["state"], Entities.of(obs), memory), memory

        both = jax.vmap(think)(self.policies)
        distribution, memory = trees.select(self.seats == 0, trees.take(both, 0), trees.take(both, 1))
        return draw(distribution, key, beta), self.replace(memory=memory)

    def count(self, outcome: Float[Array, " worlds"], decided: Bool[Array, " worlds"]) -> Int[Array, "2 3"]:
        """The learner's wins, draws and losses against the opponent in each seat."""
        verdicts = jnp.stack([outcome > 0, outcome == 0, outcome < 0]) & decided[None]
        return jnp.stack([(verdicts & (self.seats == seat)[None]).sum(axis=1) for seat in range(2)])

    def start_bouts(self, starting: Bool[Array, " worlds"]) -> "ActiveOpponents":
        return self.replace(seats=jnp.where(starting, self.incoming, self.seats))

    def end_bouts(self, ended: Bool[Array, " worlds"]) -> "ActiveOpponents":
        """Gives the `ended` worlds to the incoming opponent. With an odd number of worlds, the last one swaps sides."""
        opponents = self.start_bouts(ended)
        if self.memory is not None:
            opponents = opponents.replace(memory=jnp.where(ended[:, None, None], 0.0, self.memory))
        return (
            opponents if self.sides_swapped is None else opponents.replace(sides_swapped=self.sides_swapped ^ ended[-1])
        )

    def rotate(
        self, key: Array, starting: Bool[Array, " worlds"], pool: Pool, settings: LeagueSettings
    ) -> "ActiveOpponents":
        """Draws a new opponent if the outgoing one has no bouts left. `starting` marks bouts with no step yet."""
        outgoing = 1 - self.incoming
        slot = sample(pool, settings, key)
        rotated = self.replace(
            policies=jax.tree.map(lambda two, all_: two.at[outgoing].set(all_[slot]), self.policies, pool.policies),
            serials=self.serials.at[outgoing].set(pool.serials[slot]),
            incoming=outgoing,
        )
        return trees.select(jnp.all(self.seats == self.incoming), rotated.start_bouts(starting), self)
