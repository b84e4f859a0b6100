"""Adversarial skill embeddings (ASE; Peng et al., 2022).

This is AMP with an added skill reward, which the policy earns when an encoder can recover its latent from its motion.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import NonNegativeFloat

from agents.imitation.amp import AMP, AMPSettings, AMPState
from agents.imitation.discriminator import Samples
from agents.imitation.encoder import Encoder, EncoderSettings
from agents.networks.attention import Entities
from agents.networks.reductions import mean_where
from agents.policies.policy import Policy
from agents.rl import losses
from agents.rl.agent import Experience, Metrics
from agents.rl.losses import PerSample
from agents.rl.ppo import PPO
from arena.mdp import commands
from arena.mdp.protocol import Mirror, Spaces
from arena.utils.errors import DohyoError


class ASESettings(AMPSettings):
    name: str = "ase"
    encoder: EncoderSettings = EncoderSettings()
    skill_weight: NonNegativeFloat = 0.5
    """The weight of the skill reward, which is the similarity of the latent and the encoder's estimate of it."""
    diversity_weight: NonNegativeFloat = 0.01
    """The weight of the loss that makes different latents give different actions."""


class ASE(AMP[ASESettings]):
    Settings = ASESettings

    def __init__(self, settings: ASESettings, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        self._columns = np.flatnonzero([name.startswith(commands.LATENT) for name in spaces.features])
        if not (size := len(self._columns)) or spaces.discrete:
            raise DohyoError(
                "The agent 'ase' needs continuous actions, and a task that shows it a latent, as ase does."
            )
        if settings.memory_size:
            raise DohyoError("The agent 'ase' trains a controller, which can't be recurrent. Set agent.network=mlp.")
        self.ppo = _DiversePPO(settings, spaces, self._columns)
        mirrors = None
        if self.ppo.is_symmetric and self.style.mirror is not None:
            mirrors = self.style.mirror, Mirror(tuple(range(size)), commands.latents(size).signs)
        self.encoder = Encoder(settings.encoder, len(self.style.features), size, mirrors)

    def init(self, key: Array, parent: Policy | None = None) -> AMPState:
        key, encoder_key = jax.random.split(key)
        return super().init(key, parent).replace(extra=self.encoder.init(encoder_key))

    def bonus(
        self, extra: Any, steps: Experience, motions: Samples, key: Array, axis_name: str | None
    ) -> tuple[Any, Float[Array, " samples"], Metrics]:
        latents = steps.obs["state"][:, self._columns]
        # The reward is computed before the encoder trains on these samples.
        similarity = self.encoder.similarity(extra.params, motions, latents)
        extra = self.encoder.update(extra, motions, latents, steps.valid, key, axis_name)
        metrics = {"encoder/similarity": mean_where(similarity, steps.valid, axis_name)}
        return extra, self.settings.skill_weight * jnp.maximum(similarity, 0.0), metrics


class _DiversePPO(PPO):
    def __init__(self, settings: ASESettings, spaces: Spaces, columns: np.ndarray) -> None:
        super().__init__(settings, spaces)
        self._weight = settings.diversity_weight
        self._columns = columns

    def further_loss(
        self, policy: Policy, features: Samples, entities: Entities | None, action: Array
    ) -> tuple[PerSample, Metrics]:
        """The diversity loss. Each state is also tried with the latent of its neighbour in the shuffled minibatch."""
        own = features[:, self._columns]
        other = jnp.roll(own, 1, axis=0)
        other_action = policy.distribution(features.at[:, self._columns].set(other), entities).mode()
        loss = losses.diversity(jnp.clip(action, -1.0, 1.0), jnp.clip(other_action, -1.0, 1.0), own, other)
        return self._weight * loss, {"diversity_loss": loss}
