"""PPO that copies the shipped get-up policy while the player is down, as in Haarnoja et al. (2024).

A policy that can run rarely finds out by itself how to get up. This agent isn't in the package `agents`, because that
package knows nothing of the shipped policies.
"""

import logging

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import NonNegativeFloat

from agents import Policy
from agents.networks.attention import Entities
from agents.rl.agent import Metrics
from agents.rl.losses import PerSample
from agents.rl.ppo import PPO, PPOSettings
from arena.mdp.protocol import Spaces
from selfplay.store.players import load_trained

_TEACHER = "pretrained:getup-v1"  # A run doesn't keep a copy of it, so it must be a version that never changes.
_LEAST_HEIGHT = 0.6  # metres. A player whose pelvis is lower is down.
_LEAST_UPRIGHTNESS = 0.5  # So is a player whose pelvis tilts by more than the angle with this cosine.
_log = logging.getLogger("dohyo")


class GetupPPOSettings(PPOSettings):
    name: str = "getup_ppo"
    getup_weight: NonNegativeFloat = 0.3
    """The weight of the squared distance from the get-up policy's action, on steps on which the player is down."""


class GetupPPO(PPO):
    Settings = GetupPPOSettings

    def __init__(self, settings: GetupPPOSettings, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        self._weight = settings.getup_weight
        self._teacher = _teacher(spaces) if self._weight else None

    def further_loss(
        self, policy: Policy, features: Array, entities: Entities | None, action: Array
    ) -> tuple[PerSample, Metrics]:
        if self._teacher is None:
            return super().further_loss(policy, features, entities, action)
        loss = cloning_loss(action, self._teacher.best(features), is_down(features, self.spaces))
        return self._weight * loss, {"cloning_loss": loss}


def cloning_loss(action: Array, wanted: Array, where: Bool[Array, " samples"]) -> PerSample:
    """The squared distance from a teacher's action in the samples that `where` marks, and 0 in the others."""
    return jnp.where(where, jnp.sum((action - wanted) ** 2, axis=1), 0.0)


def is_down(features: Float[Array, "samples features"], spaces: Spaces) -> Bool[Array, " samples"]:
    height, uprightness = (features[:, spaces.features.index(name)] for name in ("height", "up.z"))
    return (height < _LEAST_HEIGHT) | (uprightness < _LEAST_UPRIGHTNESS)


def _teacher(spaces: Spaces) -> Policy | None:
    """The teacher in these spaces, or None if it can't act in them."""
    teacher = load_trained(_TEACHER).policy
    if set(teacher.features) <= set(spaces.features) and set(teacher.actions) <= set(spaces.actions):
        return teacher.adapt(spaces)
    _log.warning("The policy lacks features or joints of %s, so agent.getup_weight has no effect.", _TEACHER)
    return None
