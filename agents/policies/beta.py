"""β: how surely a policy plays. 1 is its best action, 0.5 as in training, 0 uniform, and -1 its worst."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array
from pydantic import Field

from agents.networks.attention import Entities
from agents.networks.distributions import Distribution, Gaussian
from agents.policies.policy import Player, Policy
from agents.policies.stacking import Stack
from arena.mdp.protocol import Observation, Spaces
from arena.utils.errors import DohyoError

Beta = Annotated[float, Field(ge=-1, le=1)]


def check(beta: float, discrete: bool) -> None:
    if not -1 <= beta <= 1:
        raise DohyoError(f"β must be from -1 to 1, not {beta:g}.")
    if beta < 0 and not discrete:
        raise DohyoError(f"Continuous actions have no worst, so β must be from 0 to 1 here, not {beta:g}.")


def draw(distribution: Distribution, key: Array, beta: float) -> Array:
    """An action, with every log-probability multiplied by log₃((1 + β) / (1 − β))."""
    factor = math.copysign(math.inf, beta) if abs(beta) == 1 else math.log((1 + beta) / (1 - beta), 3)
    if not isinstance(distribution, Gaussian):
        if math.isinf(factor):
            return jnp.argmax(beta * distribution.logits, axis=-1)
        return distribution.replace(logits=factor * distribution.logits).sample(key)
    if math.isinf(factor):
        return distribution.mode()
    if factor == 0:
        return jax.random.uniform(key, distribution.mean.shape, minval=-1.0, maxval=1.0)
    return distribution.replace(log_std=distribution.log_std - math.log(factor) / 2).sample(key)


class _Tempered(struct.PyTreeNode):
    policy: Policy
    beta: float = struct.field(pytree_node=False)

    def act(self, obs: Observation, spaces: Spaces, key: Array) -> Array:
        action = draw(self.policy.distribution(self.policy.read(obs, spaces), Entities.of(obs)), key, self.beta)
        return action if spaces.discrete else jnp.clip(action, -1.0, 1.0)


def temper(player: Player, beta: float) -> Player:
    """The player at that β. A script has no distribution, and stays as it is. So does a stack's controller."""
    if isinstance(player, Stack):
        return player.replace(top=temper(player.top, beta))
    check(beta, discrete=not isinstance(player, Policy) or player.discrete)
    return _Tempered(player, beta) if isinstance(player, Policy) and beta != 1 else player
