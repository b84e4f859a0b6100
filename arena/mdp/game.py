"""The base of a user's game between two players."""

import jax.numpy as jnp
from jaxtyping import Array, Float
from typing_extensions import TypeVar

from arena.mdp.humanoid import HumanoidTask
from arena.mdp.settings import GameSettings
from arena.mdp.world import M, Moment
from arena.observations import observations

S = TypeVar("S", bound=GameSettings, default=GameSettings)


class Game(HumanoidTask[S, M]):
    """A game of one against one. Its type arguments are the class of its settings and the type of its memory.

    Each player observes its own body, its target, its opponent and the time that is left. The first two are all that
    `pretrained:walk` observes, so training can start from that policy. For larger teams, subclass `HumanoidTask`.
    """

    Settings = GameSettings
    teams = (0, 1)

    def target(self, now: Moment[M]) -> Float[Array, "players 2"]:
        """Returns the point on the floor that each player should go to. By default it is the opponent."""
        return now.players.xy[::-1]

    def features(self, now: Moment[M]) -> list[observations.Feature]:
        body = super().features(now)
        has_roles = len(set(self.positions)) > 1
        return [
            *body,
            *observations.target(now.players, self.target(now)),
            *observations.opponent(now.players, self.joint_layout),
            observations.scalar("time_left", jnp.full(self.num_players, self.time_left(now.world))),
            *observations.role_features(self.positions if has_roles else ()),
        ]
