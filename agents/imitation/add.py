"""Adversarial differential discriminators (ADD; Zhang et al., 2025).

This is PPO with a learned reward. A discriminator tells the policy's tracking errors from zero, and the policy is
rewarded for errors that it mistakes for zero.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array
from pydantic import NonNegativeFloat

from agents.imitation.discriminator import Discriminator, DiscriminatorSettings
from agents.imitation.fitting import Fit
from agents.networks import normaliser
from agents.networks.normaliser import Normaliser
from agents.networks.reductions import mean_where
from agents.policies.policy import Policy
from agents.rl.actor_critic import ActorCriticState
from agents.rl.agent import Agent, Experience, Memories, Metrics
from agents.rl.ppo import PPO, PPOSettings
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import DIFFERENCE, Observation, Spaces, Task
from arena.utils import trees
from arena.utils.errors import DohyoError

_LEAST_MAGNITUDE = 1e-4


class ADDSettings(PPOSettings):
    name: str = "add"
    discriminator: DiscriminatorSettings = DiscriminatorSettings()
    task_weight: NonNegativeFloat = 0.0
    """The weight of the task reward, which is added to the discriminator reward."""


class ADDState(struct.PyTreeNode):
    ppo: ActorCriticState
    discriminator: Fit
    magnitudes: Normaliser
    """Running statistics of the absolute errors. Errors are scaled but never centred, so that zero stays zero."""


class ADD(Agent[ADDSettings]):
    Settings = ADDSettings

    def __init__(self, settings: ADDSettings, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        self._differences = [name for name in spaces.shown if name.startswith(DIFFERENCE)]
        if not self._differences:
            raise DohyoError(
                "The agent 'add' needs a task that shows its difference from a reference, as deepmimic does."
            )
        self._ppo = PPO(settings, spaces)
        self.discriminator = Discriminator(settings.discriminator, len(self._differences), slope_at="fakes")

    @classmethod
    def wrap(cls, task: Task, settings: ADDSettings, motion: str | None = None) -> Task:
        """Shows the differences that the actor doesn't observe, so that an ablation leaves the reward as it is."""
        if not isinstance(humanoid := task.unwrapped, HumanoidTask):
            return task
        return task.showing(name for name in humanoid.observer.catalogue.default if name.startswith(DIFFERENCE))

    def init(self, key: Array, parent: Policy | None = None) -> ADDState:
        ppo_key, key = jax.random.split(key)
        ones = jnp.ones(len(self._differences), jnp.float32)
        return ADDState(self._ppo.init(ppo_key, parent), self.discriminator.init(key), normaliser.create(ones, ones))

    def policy(self, state: ADDState) -> Policy:
        return self._ppo.policy(state.ppo)

    def blank_memories(self, players: int) -> Memories | None:
        return self._ppo.blank_memories(players)

    def remember(self, state: ADDState, memories: Memories, obs: Observation) -> Memories:
        return self._ppo.remember(state.ppo, memories, obs)

    def update(
        self, state: ADDState, experience: Experience, key: Array, progress: Array, axis_name: str | None = None
    ) -> tuple[ADDState, Metrics]:
        ppo_key, key = jax.random.split(key)
        differences = self.spaces.read(experience.next_obs, self._differences)
        differences, valid = trees.merge_axes((differences, experience.valid))
        magnitudes = normaliser.update(state.magnitudes, jnp.abs(differences), valid, axis_name)
        fake = differences / jnp.maximum(magnitudes.mean, _LEAST_MAGNITUDE)[None]
        learned = self.discriminator.reward(state.discriminator.params, fake)
        reward = learned.reshape(experience.reward.shape) + self.settings.task_weight * experience.reward
        ppo, metrics = self._ppo.update(state.ppo, experience.replace(reward=reward), ppo_key, progress, axis_name)
        zero = jnp.zeros_like(fake[:1])
        discriminator, own = self.discriminator.update(state.discriminator, zero, fake, valid, key, axis_name)
        own["reward"] = mean_where(learned, valid, axis_name)
        return ADDState(ppo, discriminator, magnitudes), metrics | {f"discriminator/{k}": v for k, v in own.items()}
