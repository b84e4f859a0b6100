"""Advantage-weighted regression (Peng et al., 2019), on the newest rollout."""

from pydantic import NonNegativeFloat, PositiveFloat

from agents.rl import losses
from agents.rl.actor_critic import ActorCritic
from agents.rl.agent import Metrics
from agents.rl.losses import PerSample
from agents.rl.settings import ActorCriticSettings


class AWRSettings(ActorCriticSettings):
    name: str = "awr"
    temperature: PositiveFloat = 1.0
    """The temperature of the advantage weights, in standard deviations of the advantage."""
    max_weight: PositiveFloat = 20.0
    """The largest weight that a sample can have."""
    entropy_weight: NonNegativeFloat = 0.0


class AWR(ActorCritic[AWRSettings]):
    Settings = AWRSettings

    def actor_loss(
        self, log_prob: PerSample, old_log_prob: PerSample, advantage: PerSample
    ) -> tuple[PerSample, Metrics]:
        return losses.weighted_likelihood(log_prob, advantage, self.settings.temperature, self.settings.max_weight)
