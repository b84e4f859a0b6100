"""How a frozen policy samples its actions: at a β, or at a temperature.

At a β of 1 it plays its most likely action, at 0.5 it samples as in training, at 0 it samples uniformly, and at -1 it
plays its least likely action.
"""

import dataclasses
import math
from typing import Annotated

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array
from pydantic import Field

from agents.networks.attention import Entities
from agents.networks.distributions import Distribution, Gaussian
from agents.networks.network import Memory
from agents.policies.policy import Player, Policy
from agents.policies.stacking import Stack
from arena.mdp.protocol import Observation, Spaces
from arena.utils.errors import DohyoError

Beta = Annotated[float, Field(ge=-1, le=1)]
MAX_TEMPERATURE = 1000
TemperatureValue = Annotated[float, Field(ge=0, le=MAX_TEMPERATURE)]


@dataclasses.dataclass(frozen=True)
class Temperature:
    """Multiplies the standard deviation of continuous actions, and divides the logits of discrete ones."""

    value: float

    def __post_init__(self) -> None:
        if not 0 <= self.value <= MAX_TEMPERATURE:
            raise DohyoError(f"A temperature must be from 0 to {MAX_TEMPERATURE}, not {self.value:g}.")


Sampling = float | Temperature
"""A β, or a temperature."""


def either(beta: float, temperature: float | None, default_beta: float = 1.0) -> Sampling:
    """The temperature if there is one, and otherwise the β. A temperature is refused beside a β that was changed."""
    if temperature is None:
        return beta
    if beta != default_beta:
        raise DohyoError(f"A temperature takes the place of β, so leave β at {default_beta:g}, not {beta:g}.")
    return Temperature(temperature)


def label(sampling: Sampling) -> str:
    """Text such as `β=0.5` or `T=2`."""
    return f"T={sampling.value:g}" if isinstance(sampling, Temperature) else f"β={sampling:g}"


def check(beta: Sampling, discrete: bool) -> None:
    if isinstance(beta, Temperature):
        return
    if not -1 <= beta <= 1:
        raise DohyoError(f"β must be from -1 to 1, not {beta:g}.")
    if beta < 0 and not discrete:
        raise DohyoError(f"Continuous actions have no worst choice, so β must be from 0 to 1 here, not {beta:g}.")


def draw(distribution: Distribution, key: Array, beta: Sampling) -> Array:
    """Samples an action. A β multiplies every log-probability by log₃((1 + β) / (1 − β))."""
    if isinstance(beta, Temperature):
        return _draw_at_temperature(distribution, key, beta.value)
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


def _draw_at_temperature(distribution: Distribution, key: Array, temperature: float) -> Array:
    if temperature == 0:
        return distribution.mode()
    if isinstance(distribution, Gaussian):
        return distribution.replace(log_std=distribution.log_std + math.log(temperature)).sample(key)
    # This is the Gumbel-max trick. Scaling the noise equals dividing the logits, but can't overflow.
    noise = jax.random.gumbel(key, distribution.logits.shape)
    return jnp.argmax(distribution.logits + temperature * noise, axis=-1)


class _Tempered(struct.PyTreeNode):
    policy: Policy
    beta: Sampling = struct.field(pytree_node=False)

    @property
    def memory_size(self) -> int:
        return self.policy.memory_size

    def act(self, obs: Observation, spaces: Spaces, key: Array) -> Array:
        return self._draw(obs, spaces, key, None)

    def step(self, obs: Observation, spaces: Spaces, key: Array, memory: Memory) -> tuple[Array, Memory]:
        memory = self.policy.remember(memory, self.policy.read(obs, spaces))
        return self._draw(obs, spaces, key, memory), memory

    def _draw(self, obs: Observation, spaces: Spaces, key: Array, memory: Memory | None) -> Array:
        action = draw(self.policy.distribution(self.policy.read(obs, spaces), Entities.of(obs), memory), key, self.beta)
        return action if spaces.discrete else jnp.clip(action, -1.0, 1.0)


def temper(player: Player, beta: Sampling) -> Player:
    """The player, sampling at that β or temperature. Scripted policies and controllers stay as they are."""
    if isinstance(player, Stack):
        return player.replace(top=temper(player.top, beta))
    check(beta, discrete=not isinstance(player, Policy) or player.discrete)
    return _Tempered(player, beta) if isinstance(player, Policy) and beta != 1 else player
