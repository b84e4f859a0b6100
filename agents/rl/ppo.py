"""Proximal policy optimisation."""

from pydantic import PositiveFloat

from agents.rl import losses
from agents.rl.actor_critic import ActorCritic
from agents.rl.agent import Metrics
from agents.rl.losses import PerSample
from agents.rl.settings import ActorCriticSettings


class PPOSettings(ActorCriticSettings):
    name: str = "ppo"
    clip: PositiveFloat = 0.2
    """The probability ratio is clipped to within this distance of 1 in PPO's objective."""


class PPO(ActorCritic[PPOSettings]):
    Settings = PPOSettings

    def actor_loss(
        self, log_prob: PerSample, old_log_prob: PerSample, advantage: PerSample
    ) -> tuple[PerSample, Metrics]:
        return losses.clipped_surrogate(log_prob, old_log_prob, advantage, self.settings.clip)
