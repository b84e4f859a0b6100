"""What a recurrent network needs to learn from whole sequences of steps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool

from agents.networks.network import Memory
from agents.rl.agent import Experience, Memories
from arena.utils import trees


class Sequences(struct.PyTreeNode):
    """The memories with which some players began a rollout, and the steps that ended their episodes."""

    first: Memories
    ended: Bool[Array, "time players"]

    @classmethod
    def of(cls, experience: Experience) -> "Sequences | None":
        if experience.memories is None:
            return None
        return cls(trees.take(experience.memories, 0), experience.terminated | experience.truncated)

    def of_players(self, players: Array) -> tuple["Sequences", Array]:
        """Those players' sequences, and the rows of their steps in samples whose time and player axes are merged."""
        time, count = self.ended.shape
        rows = jnp.arange(time)[:, None] * count + players[None]
        return Sequences(trees.take(self.first, players), self.ended[:, players]), rows.reshape(-1)

    def replay(self, remember: Callable[[Memory, Array], Memory], name: str, features: Array) -> Memory:
        """The memory of the network `name` once it has seen each step. It is cleared whenever an episode ends.

        The time and player axes of `features` may be merged, and then those of the result are too.
        """

        def see(memory: Memory, step: tuple[Array, Array]) -> tuple[Memory, Memory]:
            features, ended = step
            memory = remember(memory, features)
            return jnp.where(ended[:, None], 0.0, memory), memory

        _, memory = jax.lax.scan(see, self.first[name], (features.reshape(*self.ended.shape, -1), self.ended))
        return memory.reshape(*features.shape[:-1], -1)
