"""An actor and a critic that learn from each rollout. Agents differ in the actor's loss."""

import functools
import math
from typing import TypeVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float

from agents.networks import normaliser
from agents.networks.attention import Entities
from agents.networks.network import Memory, Params, Shape, with_memory
from agents.networks.normaliser import Normaliser
from agents.networks.reductions import mean_where, per_valid, variance_where
from agents.networks.registry import NETWORKS
from agents.policies.growing import grow
from agents.policies.policy import Policy
from agents.rl import losses
from agents.rl.advantage import advantages
from agents.rl.agent import Agent, Experience, Memories, Metrics
from agents.rl.losses import PerSample
from agents.rl.optimizers import OPTIMIZERS
from agents.rl.sequences import Sequences
from agents.rl.settings import ActorCriticSettings
from arena.mdp.protocol import Mirror, Observation, Spaces
from arena.utils import trees
from arena.utils.errors import DohyoError

# A parent's normaliser counts as this many samples, so that new data doesn't jolt the weights that rely on it.
_INHERITED_SAMPLES = 2_000_000
_UNCHANGED = Mirror(order=(0,), signs=(1.0,))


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
        self._shape = Shape(settings.hidden, len(spaces.actions), settings.attention, settings.memory_size)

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

    def privileged_loss(self, critic_features: Array, action: Array) -> tuple[PerSample, Metrics]:
        """Like `further_loss`, for a term that depends on what only the critic observes."""
        return jnp.zeros(len(action), jnp.float32), {}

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
            heir = grow(parent.adapt(self.spaces), self._policy(params, observations), "The policy to start from")
            self._check_symmetry(parent)
            params |= {"actor": heir.layers, "log_std": heir.log_std}
            observations = normaliser.create(heir.obs_mean, heir.obs_std, _INHERITED_SAMPLES)
        params = self._limit_std(self._symmetrise(params))
        returns = normaliser.create(jnp.zeros(()), jnp.ones(()))
        optimiser = self._optimiser(self.settings.learning_rate).init(params)
        critic_observations = normaliser.create(critic_zeros, critic_zeros + 1) if self.spaces.critic else None
        return ActorCriticState(params, optimiser, observations, returns, critic_observations)

    def policy(self, state: ActorCriticState) -> Policy:
        return self._policy(state.params, state.observations)

    def blank_memories(self, players: int) -> Memories | None:
        if not (size := self.settings.memory_size):
            return None
        return {name: jnp.zeros((players, size), jnp.float32) for name in ("actor", "critic")}

    def remember(self, state: ActorCriticState, memories: Memories, obs: Observation) -> Memories:
        return {
            "actor": self.policy(state).remember(memories["actor"], obs["state"]),
            "critic": self._critic_remembers(state, memories["critic"], self._critic_features(obs)),
        }

    def update(
        self, state: ActorCriticState, experience: Experience, key: Array, progress: Array, axis_name: str | None = None
    ) -> tuple[ActorCriticState, Metrics]:
        settings = self.settings
        sequences = Sequences.of(experience)
        state, samples, explained_variance = self._prepare(state, experience, sequences, axis_name)
        learning_rate = settings.learning_rate * (1 - progress * (1 - settings.final_learning_rate_share))
        entropy_weight = settings.entropy_weight * (1 - progress * (1 - settings.final_entropy_weight_share))

        def descend(state: ActorCriticState, rows: Array) -> tuple[ActorCriticState, Metrics]:
            chosen, rows = (None, rows) if sequences is None else sequences.of_players(rows)
            return self._descend(state, trees.take(samples, rows), chosen, learning_rate, entropy_weight, axis_name)

        # A recurrent network's minibatch holds the whole rollouts of some players, and not single steps.
        length = 1 if sequences is None else len(sequences.ended)
        size = settings.minibatch_size / length
        batches = minibatches(key, len(samples.valid) // length, size, settings.epochs, axis_name)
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

    def _check_symmetry(self, parent: Policy) -> None:
        if self._mirror is not None and not parent.symmetric:
            raise DohyoError(
                "The policy to start from isn't symmetric, and making it so would ruin its behaviour."
                " Set agent.symmetric=False."
            )

    def _prepare(
        self, state: ActorCriticState, experience: Experience, sequences: Sequences | None, axis_name: str | None
    ) -> tuple[ActorCriticState, _Samples, Array]:
        """Computes standardised advantages and value targets, and the variance that the critic explained."""
        value, next_value = self._estimate_returns(state, experience, sequences)
        advantage = advantages(experience, value, next_value, self.settings.discount, self.settings.gae_lambda)
        raw = _Samples(
            experience.obs["state"],
            self._entities(experience.obs),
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

    def _estimate_returns(
        self, state: ActorCriticState, experience: Experience, sequences: Sequences | None
    ) -> tuple[Array, Array]:
        """The critic's values before each step and after it, in the rewards' own units."""

        def estimate(obs: Observation, memory: Memory | None) -> Array:
            mean, std = state.returns.mean, state.returns.std
            return mean + std * self._value(state, self._critic_features(obs), self._entities(obs), memory)

        if sequences is None:
            return estimate(experience.obs, None), estimate(experience.next_obs, None)
        remember = functools.partial(self._critic_remembers, state)
        memory = sequences.replay(remember, "critic", self._critic_features(experience.obs))
        next_memory = remember(memory, self._critic_features(experience.next_obs))
        return estimate(experience.obs, memory), estimate(experience.next_obs, next_memory)

    def _descend(
        self,
        state: ActorCriticState,
        samples: _Samples,
        sequences: Sequences | None,
        learning_rate: Array,
        entropy_weight: Array,
        axis_name: str | None,
    ) -> tuple[ActorCriticState, Metrics]:
        sums = jax.grad(self._loss, has_aux=True)(state.params, state, samples, sequences, entropy_weight)
        gradient, metrics = per_valid(sums, samples.valid, axis_name)
        gradient = self._symmetrise(gradient)
        with jax.numpy_dtype_promotion("standard"):  # Optax raises floats to an integer count
            steps, optimiser = self._optimiser(learning_rate).update(gradient, state.optimiser, state.params)
        params = self._limit_std(optax.apply_updates(state.params, self._symmetrise(steps)))
        return state.replace(params=params, optimiser=optimiser), metrics | {"grad_norm": optax.tree.norm(gradient)}

    def _limit_std(self, params: Params) -> Params:
        """Actions are clipped, so more noise soon costs nothing, and the entropy bonus can raise it without end."""
        if self.settings.max_std is None:
            return params
        return params | {"log_std": jnp.minimum(params["log_std"], math.log(self.settings.max_std))}

    def _optimiser(self, learning_rate: ArrayLike) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.settings.max_grad_norm)
        return optax.chain(clip, OPTIMIZERS[self.settings.optimizer](learning_rate))

    def _loss(
        self,
        params: Params,
        state: ActorCriticState,
        samples: _Samples,
        sequences: Sequences | None,
        entropy_weight: Array,
    ) -> tuple[Array, Metrics]:
        """The loss and the metrics, each summed over the valid samples."""
        settings = self.settings
        state = state.replace(params=params)
        inputs = samples.features, samples.entities
        critic_features = samples.features if samples.critic_features is None else samples.critic_features
        policy = self.policy(state)
        actor_memory = critic_memory = None
        if sequences is not None:
            actor_memory = sequences.replay(policy.remember, "actor", samples.features)
            critic_memory = sequences.replay(
                functools.partial(self._critic_remembers, state), "critic", critic_features
            )
        distribution = policy.distribution(*inputs, actor_memory)
        further_loss, further = self.further_loss(policy, *inputs, distribution.mode())
        privileged_loss, privileged = self.privileged_loss(critic_features, distribution.mode())
        log_prob = distribution.log_prob(samples.action)
        entropy = distribution.entropy()
        policy_loss, metrics = self.actor_loss(log_prob, samples.log_prob, samples.advantage)
        value = self._value(state, critic_features, samples.entities, critic_memory)
        value_loss = losses.value_error(value, samples.target)
        loss = (
            policy_loss
            + further_loss
            + privileged_loss
            + value_loss
            + settings.overshoot_weight * distribution.overshoot()
            - entropy_weight * entropy
        )
        metrics |= further | privileged
        metrics |= {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "action_saturation": distribution.saturation(samples.action),
        }
        return jax.tree.map(lambda x: jnp.sum(x, where=samples.valid), (loss, metrics))

    def _entities(self, obs: Observation) -> Entities | None:
        return Entities.of(obs) if self.settings.attention else None

    def _critic_features(self, obs: Observation) -> Array:
        return obs["critic" if self.spaces.critic else "state"]

    def _critic_inputs(self, state: ActorCriticState, features: Array) -> Array:
        observations = state.critic_observations or state.observations
        return normaliser.normalise(features, observations.mean, observations.std)

    def _critic_remembers(self, state: ActorCriticState, memory: Memory, features: Array) -> Memory:
        return self._network.remember(state.params["critic"], memory, self._critic_inputs(state, features))

    def _value(
        self, state: ActorCriticState, features: Array, entities: Entities | None, memory: Memory | None
    ) -> Array:
        inputs = with_memory(self._critic_inputs(state, features), memory)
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


def minibatches(key: Array, samples: int, size: float, epochs: int, axis_name: str | None) -> Array:
    """Row numbers for all epochs, shaped (minibatches, rows). Each epoch drops the remainder of its samples."""
    devices = 1 if axis_name is None else jax.lax.axis_size(axis_name)
    count = min(samples, max(1, round(samples * devices / size)))
    orders = jnp.argsort(jax.random.bits(key, (epochs, samples)))  # This sorts half as much as `permutation` does.
    return orders[:, : samples - samples % count].reshape(-1, samples // count)
