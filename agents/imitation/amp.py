"""Adversarial motion priors (AMP; Peng et al., 2021).

This is PPO with an added style reward, which the policy earns when a discriminator mistakes its motion for the clips.
"""

from typing import Annotated, Any, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from agents.imitation.behaviour_cloning import clone_behaviour
from agents.imitation.discriminator import Discriminator, DiscriminatorSettings, Samples
from agents.imitation.fitting import Fit
from agents.imitation.replay_buffer import ReplayBuffer
from agents.networks import normaliser
from agents.networks.normaliser import Normaliser
from agents.networks.reductions import mean_where
from agents.networks.registry import NETWORKS
from agents.policies.policy import Policy
from agents.rl.actor_critic import ActorCriticState
from agents.rl.agent import Agent, Experience, Memories, Metrics
from agents.rl.ppo import PPO, PPOSettings
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import Observation, Spaces, Task
from arena.utils import trees
from arena.utils.errors import DohyoError
from arena.utils.settings import Share
from arena.wrappers.motion import MotionObservations

_UPDATES_REMEMBERED = 64  # The replay buffer holds samples from this many updates.


class StyleDiscriminatorSettings(DiscriminatorSettings):
    minibatch_size: PositiveInt = 512
    gradient_penalty: NonNegativeFloat = 5.0


class AMPSettings(PPOSettings):
    name: str = "amp"
    initial_std: PositiveFloat = 0.15
    learning_rate: PositiveFloat = 4e-4
    discount: Share = 0.97
    entropy_weight: NonNegativeFloat = 0.0
    motion: str = ""
    """The clips whose style to imitate, in a task that has none of its own."""
    window: Annotated[PositiveInt, Field(le=100)] = 4
    """The number of consecutive steps in one sample of the discriminator."""
    judges_turning: bool = True
    """Whether the discriminator sees the heading change. If it does, any turn that the clips lack is punished."""
    rehearsal: Annotated[int, Field(ge=0, le=1_000_000)] = 2000
    """The minibatches of behaviour cloning that a new policy gets first, if the task starts from the clips."""
    style_weight: NonNegativeFloat = 0.5
    """The weight of the discriminator's reward."""
    task_weight: NonNegativeFloat = 0.5
    """The weight of the task's reward."""
    discriminator: StyleDiscriminatorSettings = StyleDiscriminatorSettings()
    judged_share: Annotated[float, Field(gt=0, le=1)] = 0.125
    """The share of each rollout that the discriminator trains on. It also takes as many samples from its buffer."""
    replay_size: Annotated[int, Field(ge=_UPDATES_REMEMBERED, le=2**20)] = 8192
    """The number of the policy's earlier samples in the discriminator's replay buffer."""


class AMPState(struct.PyTreeNode):
    ppo: ActorCriticState
    discriminator: Fit
    motions: Normaliser
    """The normaliser of motion windows. Half of its samples come from the clips, and half from the policy."""
    replay: ReplayBuffer
    extra: Any = None
    """Any further state of a subclass, such as ASE's encoder."""


S = TypeVar("S", bound=AMPSettings)


class AMP(Agent[S]):
    Settings = AMPSettings

    def __init__(self, settings: S, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        if spaces.style is None:
            raise DohyoError(
                f"The agent {settings.name!r} needs clips to compare with. Wrap the task in arena.MotionObservations."
            )
        self.style = spaces.style
        self.ppo = PPO(settings, spaces)
        self.discriminator = Discriminator(settings.discriminator, len(self.style.features), slope_at="between")

    @classmethod
    def wrap(cls, task: Task, settings: S, motion: str | None = None) -> Task:
        """Adds each player's recent motion, to be compared with the task's clips or else with `agent.motion`."""
        if task.spaces.style:
            return task
        name = task.settings.name
        if not isinstance(task, HumanoidTask):
            raise DohyoError(f"The agent {settings.name!r} learns a humanoid's style, and the task {name!r} has none.")
        if task.clips:
            return MotionObservations(task, window=settings.window, shows_turning=settings.judges_turning)
        if not settings.motion:
            raise DohyoError(
                f"The agent {settings.name!r} needs clips, and {name} has none: name some in agent.motion."
            )
        return MotionObservations(task, motion or settings.motion, settings.window, settings.judges_turning)

    def init(self, key: Array, parent: Policy | None = None) -> AMPState:
        ppo_key, key = jax.random.split(key)
        zeros = jnp.zeros(len(self.style.features), jnp.float32)
        parent = parent or self._cloned_policy(ppo_key)
        replay = ReplayBuffer.create(self.settings.replay_size, len(zeros))
        motions = normaliser.create(zeros, zeros + 1)
        return AMPState(self.ppo.init(ppo_key, parent), self.discriminator.init(key), motions, replay)

    def policy(self, state: AMPState) -> Policy:
        return self.ppo.policy(state.ppo)

    def blank_memories(self, players: int) -> Memories | None:
        return self.ppo.blank_memories(players)

    def remember(self, state: AMPState, memories: Memories, obs: Observation) -> Memories:
        return self.ppo.remember(state.ppo, memories, obs)

    def for_acting(self, state: AMPState) -> AMPState:
        return state.replace(replay=None)

    def update(
        self, state: AMPState, experience: Experience, key: Array, progress: Array, axis_name: str | None = None
    ) -> tuple[AMPState, Metrics]:
        settings = self.settings
        ppo_key, judge_key, key = jax.random.split(key, 3)
        steps = trees.merge_axes(experience)
        state, judging = self._train_discriminator(state, steps.next_obs["motion"], judge_key, axis_name)
        motions = normaliser.normalise(steps.next_obs["motion"], state.motions.mean, state.motions.std)
        style = self.discriminator.reward(state.discriminator.params, motions)
        extra, bonus, metrics = self.bonus(state.extra, steps, motions, key, axis_name)
        reward = settings.style_weight * style + settings.task_weight * steps.reward + bonus
        paid = experience.replace(reward=reward.reshape(experience.reward.shape))
        ppo, learning = self.ppo.update(state.ppo, paid, ppo_key, progress, axis_name)
        judging["reward"] = mean_where(style, steps.valid, axis_name)
        metrics |= learning | {f"discriminator/{name}": value for name, value in judging.items()}
        return state.replace(ppo=ppo, extra=extra), metrics

    def bonus(
        self, extra: Any, steps: Experience, motions: Samples, key: Array, axis_name: str | None
    ) -> tuple[Any, Float[Array, " samples"], Metrics]:
        """Lets a subclass add a reward. It returns the updated `extra` state, a reward for each step, and metrics."""
        return extra, jnp.zeros_like(steps.reward), {}

    def _cloned_policy(self, key: Array) -> Policy | None:
        """A first policy from behaviour cloning, or None if that is off or the task gives no examples."""
        if not (self.settings.rehearsal and self.style.example):
            return None
        features = self.spaces.feature_mirror
        actions = self.spaces.action_mirror
        mirrors = (features, actions) if self.ppo.is_symmetric and features and actions else None
        ppo = self._feed_forward() if self.settings.memory_size else self.ppo
        return clone_behaviour(ppo.policy(ppo.init(key)), self.style.example, self.settings.rehearsal, key, mirrors)

    def _feed_forward(self) -> PPO:
        """The examples are single moments, so they train the network that the recurrent one extends."""
        name = self.settings.network
        if (simpler := NETWORKS[name].extends) is None:
            raise DohyoError(f"Behaviour cloning can't train the recurrent network {name!r}. Set agent.rehearsal=0.")
        return PPO(self.settings.model_copy(update={"network": simpler, "memory_size": 0}), self.spaces)

    def _train_discriminator(
        self, state: AMPState, motions: Samples, key: Array, axis_name: str | None
    ) -> tuple[AMPState, Metrics]:
        """Trains on new samples, replayed samples and as many samples of the clips as those two together.

        A step in which the physics failed repeats the last valid pose, so every sample can be used.
        """
        fresh_key, old_key, real_key, key = jax.random.split(key, 4)
        count = max(1, round(len(motions) * self.settings.judged_share))
        fresh = motions[jax.random.randint(fresh_key, (count,), 0, len(motions))]
        replay = state.replay.add(fresh, self.settings.replay_size // _UPDATES_REMEMBERED, axis_name)
        fake = jnp.concatenate([fresh, replay.draw(old_key, count)])
        real = jax.vmap(self.style.demonstrate)(jax.random.split(real_key, 2 * count))
        mirror = self.style.mirror if self.ppo.is_symmetric else None
        if mirror is not None:  # A symmetric policy can do each motion on both sides, so the clips must too.
            real = real.at[count:].set(mirror(real[count:]))
        valid = jnp.ones(2 * count, bool)
        scales = normaliser.update(state.motions, jnp.concatenate([fresh, real[:count]]), valid, axis_name, mirror)
        real, fake = (normaliser.normalise(each, scales.mean, scales.std) for each in (real, fake))
        discriminator, metrics = self.discriminator.update(state.discriminator, real, fake, valid, key, axis_name)
        return state.replace(discriminator=discriminator, motions=scales, replay=replay), metrics
