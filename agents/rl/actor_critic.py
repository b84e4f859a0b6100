"""An actor and a critic that learn from each rollout. Agents differ in the actor's loss."""

import math
from typing import Annotated, TypeVar

import jax
import jax.numpy as jnp
import optax
import pydantic
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from agents.networks import normaliser
from agents.networks.attention import HEADS, Entities
from agents.networks.network import Params, Shape
from agents.networks.normaliser import Normaliser
from agents.networks.reductions import mean_where, per_valid, variance_where
from agents.networks.registry import NETWORKS
from agents.policies.policy import Policy
from agents.rl import losses
from agents.rl.advantage import advantages
from agents.rl.agent import Agent, AgentSettings, Experience, Metrics
from agents.rl.losses import PerSample
from agents.rl.optimizers import OPTIMIZERS
from arena.mdp.protocol import Mirror, Observation, Spaces
from arena.utils import trees
from arena.utils.errors import DohyoError
from arena.utils.settings import Share, split_commas

# A parent's normaliser counts as this many samples, so that new data doesn't jolt the weights that rely on it.
_INHERITED_SAMPLES = 2_000_000
_UNCHANGED = Mirror(order=(0,), signs=(1.0,))
Width = Annotated[PositiveInt, pydantic.Field(le=8192)]


def _known_network(name: str) -> str:
    NETWORKS[name]  # raises an error that lists the known names
    return name


class ActorCriticSettings(AgentSettings):
    network: Annotated[str, pydantic.AfterValidator(_known_network)] = "mlp"
    """The architecture of the actor and the critic: the name of an entry of `agents.NETWORKS`."""
    hidden: Annotated[tuple[Width, ...], pydantic.BeforeValidator(split_commas)] = (128, 128)
    """The widths of the actor's layers, and of the critic's."""
    attention: Annotated[int, pydantic.Field(ge=0, le=8192, multiple_of=HEADS)] = 0
    """The width of each network's attention to the task's entities. At 0 they read `obs["state"]` alone."""
    symmetric: bool = True
    """Whether both networks are held to the task's left-right symmetry, if it has one."""
    initial_std: PositiveFloat = 0.35
    """The standard deviation of continuous actions at the start of training. It is learned from there."""
    optimizer: str = "adam"
    """The name of an entry of `agents.OPTIMIZERS`, which has `adam` and `soap`. It trains the actor and the critic."""
    learning_rate: PositiveFloat = 8e-4
    """The learning rate at the start of each stage."""
    final_learning_rate_share: Share = 0.2
    """The learning rate falls linearly to this share of its first value over a stage."""
    epochs: PositiveInt = 2
    """The number of passes that an update makes over its rollout."""
    minibatch_size: PositiveInt = 1024
    """The number of samples in each gradient step."""
    discount: Share = 0.985
    """The discount factor of future rewards, for each decision."""
    gae_lambda: Share = 0.9
    """The λ of generalised advantage estimation."""
    entropy_weight: NonNegativeFloat = 0.002
    """The weight of the entropy bonus in the actor's loss."""
    overshoot_weight: NonNegativeFloat = 0.1
    """The weight of the penalty on mean actions outside [-1, 1]."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are clipped to this global norm."""

    @pydantic.field_validator("optimizer")
    @classmethod
    def _check_optimizer(cls, name: str) -> str:
        OPTIMIZERS[name]
        return name


class ActorCriticState(struct.PyTreeNode):
    params: Params
    optimiser: optax.OptState
    observations: Normaliser
    returns: Normaliser
    """The critic predicts returns that are standardised by this normaliser, so rewards can have any scale."""
    critic_observations: Normaliser | None = None
    """The normaliser of `obs["critic"]`. It is None if the critic reads what the actor does."""


class _Samples(struct.PyTreeNode):
    features: Float[Array, "*samples features"]
    entities: Entities | None
    action: Array
    log_prob: Float[Array, "*samples"]
    advantage: Float[Array, "*samples"]
    target: Float[Array, "*samples"]
    valid: Bool[Array, "*samples"]
    critic_features: Float[Array, "*samples critic_features"] | None
    """It is None if the critic reads `features`."""


S = TypeVar("S", bound=ActorCriticSettings)


class ActorCritic(Agent[S]):
    def __init__(self, settings: S, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        if settings.attention and not spaces.entities:
            raise DohyoError("agent.attention needs a task that shows entities, as soccer does. Set it to 0.")
        has_images = spaces.action_mirror and (spaces.entity_mirror or not settings.attention)
        self._mirror = spaces.feature_mirror if settings.symmetric and has_images else None
        self._critic_mirror = spaces.critic_mirror if spaces.critic and self._mirror else self._mirror
        self._network = NETWORKS[settings.network]
        self._shape = Shape(settings.hidden, len(spaces.actions), settings.attention)

    def actor_loss(
        self, log_prob: PerSample, old_log_prob: PerSample, advantage: PerSample
    ) -> tuple[PerSample, Metrics]:
        """The actor's loss for each sample, and any metrics. The advantages are already standardised."""
        raise NotImplementedError

    def further_loss(
        self, policy: Policy, features: Array, entities: Entities | None, action: Array
    ) -> tuple[PerSample, Metrics]:
        """Lets a subclass add a term to the actor's loss. `action` is the policy's most likely action."""
        return jnp.zeros(len(features), jnp.float32), {}

    @property
    def is_symmetric(self) -> bool:
        return self._mirror is not None

    def init(self, key: Array, parent: Policy | None = None) -> ActorCriticState:
        actor_key, critic_key = jax.random.split(key)
        zeros = jnp.zeros(len(self.spaces.features), jnp.float32)
        critic_zeros = jnp.zeros(len(self.spaces.critic or self.spaces.features), jnp.float32)
        entities = Entities(jnp.zeros((1, len(self.spaces.entities)), jnp.float32), jnp.ones(1, bool))
        critic_shape = self._shape._replace(outputs=1)
        params: Params = {
            "actor": self._network.init(actor_key, self._shape, zeros, entities, output_scale=0.01),
            "critic": self._network.init(critic_key, critic_shape, critic_zeros, entities, output_scale=0.1),
            "log_std": jnp.full(len(self.spaces.actions), math.log(self.settings.initial_std), jnp.float32),
        }
        observations = normaliser.create(zeros, zeros + 1)
        if parent is not None:
            self._check_parent(parent)
            heir = parent.adapt(self.spaces)
            gains_attention = self.settings.attention and not heir.attention
            actor = self._network.add_attention(heir.layers, params["actor"]) if gains_attention else heir.layers
            params |= {"actor": actor, "log_std": heir.log_std}
            observations = normaliser.create(heir.obs_mean, heir.obs_std, _INHERITED_SAMPLES)
        params = self._symmetrise(params)
        returns = normaliser.create(jnp.zeros(()), jnp.ones(()))
        optimiser = self._optimiser(self.settings.learning_rate).init(params)
        critic_observations = normaliser.create(critic_zeros, critic_zeros + 1) if self.spaces.critic else None
        return ActorCriticState(params, optimiser, observations, returns, critic_observations)

    def policy(self, state: ActorCriticState) -> Policy:
        return self._policy(state.params, state.observations)

    def update(
        self, state: ActorCriticState, experience: Experience, key: Array, progress: Array, axis_name: str | None = None
    ) -> tuple[ActorCriticState, Metrics]:
        settings = self.settings
        state, samples, explained_variance = self._prepare(state, experience, axis_name)
        learning_rate = settings.learning_rate * (1 - progress * (1 - settings.final_learning_rate_share))

        def descend(state: ActorCriticState, rows: Array) -> tuple[ActorCriticState, Metrics]:
            return self._descend(state, trees.take(samples, rows), learning_rate, axis_name)

        batches = minibatches(key, len(samples.valid), settings.minibatch_size, settings.epochs, axis_name)
        state, metrics = jax.lax.scan(descend, state, batches)
        # The normalisers are updated last, so that the loss uses those with which the actions were sampled.
        state = self._update_normalisers(state, samples, axis_name)
        metrics = jax.tree.map(jnp.mean, metrics)
        metrics |= {"explained_variance": explained_variance, "learning_rate": learning_rate}
        return state, metrics

    def _update_normalisers(
        self, state: ActorCriticState, samples: _Samples, axis_name: str | None
    ) -> ActorCriticState:
        actor = normaliser.update(state.observations, samples.features, samples.valid, axis_name, self._mirror)
        critic = state.critic_observations
        if critic is not None and samples.critic_features is not None:
            critic = normaliser.update(critic, samples.critic_features, samples.valid, axis_name, self._critic_mirror)
        return state.replace(observations=actor, critic_observations=critic)

    def _check_parent(self, parent: Policy) -> None:
        if parent.network != self.settings.network:
            raise DohyoError(f"The policy to start from needs agent.network={parent.network}.")
        if parent.hidden != self.settings.hidden:
            raise DohyoError(
                f"The policy to start from has layers {parent.hidden}, but agent.hidden is {self.settings.hidden}."
                " Leave agent.hidden out, and it will follow the policy."
            )
        if parent.attention not in (0, self.settings.attention):
            raise DohyoError(f"The policy to start from needs agent.attention={parent.attention}.")
        if self._mirror is not None and not parent.symmetric:
            raise DohyoError(
                "The policy to start from isn't symmetric, and making it so would ruin its behaviour."
                " Set agent.symmetric=False."
            )

    def _prepare(
        self, state: ActorCriticState, experience: Experience, axis_name: str | None
    ) -> tuple[ActorCriticState, _Samples, Array]:
        """Computes standardised advantages and value targets, and the variance that the critic explained."""
        value, next_value = (
            state.returns.mean + state.returns.std * self._value(state, *self._read_for_critic(obs))
            for obs in (experience.obs, experience.next_obs)
        )
        advantage = advantages(experience, value, next_value, self.settings.discount, self.settings.gae_lambda)
        raw = _Samples(
            *self._read(experience.obs),
            experience.action,
            experience.log_prob,
            advantage,
            advantage + value,
            experience.valid,
            experience.obs["critic"] if self.spaces.critic else None,
        )
        raw = trees.merge_axes(raw)
        returns = normaliser.update(state.returns, raw.target, raw.valid, axis_name)
        variance = variance_where(raw.advantage, raw.valid, axis_name)
        samples = raw.replace(
            advantage=(raw.advantage - mean_where(raw.advantage, raw.valid, axis_name)) / jnp.sqrt(variance + 1e-8),
            target=(raw.target - returns.mean) / returns.std,
        )
        explained_variance = 1 - variance / (variance_where(raw.target, raw.valid, axis_name) + 1e-8)
        return state.replace(returns=returns), samples, explained_variance

    def _descend(
        self, state: ActorCriticState, samples: _Samples, learning_rate: Array, axis_name: str | None
    ) -> tuple[ActorCriticState, Metrics]:
        sums = jax.grad(self._loss, has_aux=True)(state.params, state, samples)
        gradient, metrics = per_valid(sums, samples.valid, axis_name)
        gradient = self._symmetrise(gradient)
        with jax.numpy_dtype_promotion("standard"):  # Optax raises floats to an integer count
            steps, optimiser = self._optimiser(learning_rate).update(gradient, state.optimiser, state.params)
        params = optax.apply_updates(state.params, self._symmetrise(steps))
        return state.replace(params=params, optimiser=optimiser), metrics | {"grad_norm": optax.tree.norm(gradient)}

    def _optimiser(self, learning_rate: ArrayLike) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.settings.max_grad_norm)
        return optax.chain(clip, OPTIMIZERS[self.settings.optimizer](learning_rate))

    def _loss(self, params: Params, state: ActorCriticState, samples: _Samples) -> tuple[Array, Metrics]:
        """The loss and the metrics, each summed over the valid samples."""
        settings = self.settings
        state = state.replace(params=params)
        inputs = samples.features, samples.entities
        distribution = (policy := self._policy(params, state.observations)).distribution(*inputs)
        further_loss, further = self.further_loss(policy, *inputs, distribution.mode())
        log_prob = distribution.log_prob(samples.action)
        entropy = distribution.entropy()
        policy_loss, metrics = self.actor_loss(log_prob, samples.log_prob, samples.advantage)
        critic_features = samples.features if samples.critic_features is None else samples.critic_features
        value_loss = losses.value_error(self._value(state, critic_features, samples.entities), samples.target)
        loss = (
            policy_loss
            + further_loss
            + value_loss
            + settings.overshoot_weight * distribution.overshoot()
            - settings.entropy_weight * entropy
        )
        metrics |= further | {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "action_saturation": distribution.saturation(samples.action),
        }
        return jax.tree.map(lambda x: jnp.sum(x, where=samples.valid), (loss, metrics))

    def _read(self, obs: Observation) -> tuple[Array, Entities | None]:
        return obs["state"], Entities.of(obs) if self.settings.attention else None

    def _read_for_critic(self, obs: Observation) -> tuple[Array, Entities | None]:
        features, entities = self._read(obs)
        return obs["critic"] if self.spaces.critic else features, entities

    def _value(self, state: ActorCriticState, features: Array, entities: Entities | None) -> Array:
        observations = state.critic_observations or state.observations
        inputs = normaliser.normalise(features, observations.mean, observations.std)
        return self._network.apply(state.params["critic"], inputs, entities)[..., 0]

    def _policy(self, params: Params, observations: Normaliser) -> Policy:
        return Policy(
            params["actor"],
            params["log_std"],
            observations.mean,
            observations.std,
            features=self.spaces.features,
            actions=self.spaces.actions,
            discrete=self.spaces.discrete,
            symmetric=self.is_symmetric,
            entities=self.spaces.entities if self.settings.attention else (),
            network=self.settings.network,
        )

    def _symmetrise(self, params: Params) -> Params:
        """Weights stay symmetric if they start so and every step is. SOAP's steps are not, even when gradients are."""
        if self._mirror is None or (actions := self.spaces.action_mirror) is None:
            return params
        entities = self.spaces.entity_mirror
        actor = self._network.symmetrise(params["actor"], self._mirror, actions, entities)
        critic = params["critic"]
        if self._critic_mirror is not None:
            critic = self._network.symmetrise(critic, self._critic_mirror, _UNCHANGED, entities)
        log_std = (params["log_std"] + params["log_std"][jnp.array(actions.order)]) / 2
        return {"actor": actor, "critic": critic, "log_std": log_std}


def minibatches(key: Array, samples: int, size: int, epochs: int, axis_name: str | None) -> Array:
    """Row numbers for all epochs, shaped (minibatches, rows). Each epoch drops the remainder of its samples."""
    devices = 1 if axis_name is None else jax.lax.axis_size(axis_name)
    count = min(samples, max(1, round(samples * devices / size)))
    orders = jnp.argsort(jax.random.bits(key, (epochs, samples)))  # This sorts half as much as `permutation` does.
    return orders[:, : samples - samples % count].reshape(-1, samples // count)
