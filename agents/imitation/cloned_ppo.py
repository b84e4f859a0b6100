"""PPO with an added behaviour-cloning loss, toward the action that the task suggests in each state that it visits.

The suggestions come from clips, so they can't balance. They spare PPO from having to find each movement by chance.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat

from agents.rl.actor_critic import ActorCriticState
from agents.rl.agent import Experience, Metrics
from agents.rl.losses import PerSample
from agents.rl.ppo import PPO, PPOSettings
from arena.mdp import commands
from arena.mdp.protocol import TEACHER, Spaces
from arena.utils.errors import DohyoError


class ClonedPPOSettings(PPOSettings):
    name: str = "bc_ppo"
    cloning_weight: NonNegativeFloat = 0.06
    """The weight of the squared distance between the policy's mean action and the task's suggestion."""
    cloning_margin: NonNegativeFloat = 0.35
    """The distance from the suggestion, for each joint, within which the policy can correct it cheaply."""
    margin_weight: NonNegativeFloat = 6.0
    """The weight of the squared distance beyond that margin, where the task marks its suggestion as strict."""


class ClonedPPO(PPO):
    Settings = ClonedPPOSettings

    def __init__(self, settings: ClonedPPOSettings, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        names = [TEACHER + name for name in (*spaces.actions, "valid", "strict")]
        if not set(names) <= set(spaces.critic):
            raise DohyoError(
                "The agent 'bc_ppo' needs a task that suggests actions, as skills does, and `teacher` among the"
                " features of task.observations.critic."
            )
        if settings.memory_size:
            raise DohyoError("The agent 'bc_ppo' trains a controller, which can't be recurrent. Set agent.network=mlp.")
        self._columns = np.array([spaces.critic.index(name) for name in names])
        self._cloning = settings
        self._commands = np.flatnonzero([name.startswith(commands.PREFIX) for name in spaces.features])

    def update(
        self, state: ActorCriticState, experience: Experience, key: Array, progress: Array, axis_name: str | None = None
    ) -> tuple[ActorCriticState, Metrics]:
        """Leaves out each step that draws a new command, and ends the advantage's sum there.

        Whether the new command is easy or hard is luck, which would otherwise be most of the advantages' variance.
        """
        before, after = (obs["state"][..., self._commands] for obs in (experience.obs, experience.next_obs))
        is_new = (before != after).any(axis=-1) & ~experience.terminated
        experience = experience.replace(valid=experience.valid & ~is_new, truncated=experience.truncated | is_new)
        return super().update(state, experience, key, progress, axis_name)

    def privileged_loss(self, critic_features: Array, action: Array) -> tuple[PerSample, Metrics]:
        teacher = critic_features[:, self._columns]
        settings = self._cloning
        suggestion, is_valid, is_strict = teacher[:, :-2], teacher[:, -2], teacher[:, -1]
        errors = jnp.abs(action - suggestion)
        loss = is_valid * jnp.sum(errors**2, axis=1)
        excess = is_strict * jnp.sum(jnp.maximum(errors - settings.cloning_margin, 0.0) ** 2, axis=1)
        return settings.cloning_weight * loss + settings.margin_weight * excess, {"cloning_loss": loss}
