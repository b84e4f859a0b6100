"""A policy: an actor network and its observation normaliser."""

import functools
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from agents.networks.attention import Entities
from agents.networks.distributions import Categorical, Distribution, Gaussian
from agents.networks.network import Memory, Network, Params, Shape, with_memory
from agents.networks.normaliser import normalise
from agents.networks.registry import NETWORKS
from arena.mdp.protocol import Observation, Spaces
from arena.utils import trees
from arena.utils.errors import DohyoError

T = TypeVar("T")


class Player(Protocol):
    """Anything that can play. It is a pytree, so that it can be an argument of a jitted function."""

    def act(self, obs: Observation, spaces: Spaces, key: Array) -> Array:
        """Returns actions for observations with any leading axes."""
        ...


@runtime_checkable
class Remembering(Player, Protocol):
    """A player that may be recurrent. If `memory_size` is above 0, it plays through `step` and not through `act`."""

    @property
    def memory_size(self) -> int: ...

    def step(self, obs: Observation, spaces: Spaces, key: Array, memory: Memory) -> tuple[Array, Memory]:
        """Returns the actions, and the memory for the next step."""
        ...


class Policy(struct.PyTreeNode):
    """An actor network with its own normaliser. It reads its features from an observation by name."""

    layers: Params
    log_std: Float[Array, "*copies actions"]
    obs_mean: Float[Array, "*copies features"]
    obs_std: Float[Array, "*copies features"]
    features: tuple[str, ...] = struct.field(pytree_node=False)
    actions: tuple[str, ...] = struct.field(pytree_node=False)
    discrete: bool = struct.field(pytree_node=False)
    symmetric: bool = struct.field(pytree_node=False)
    """Whether the weights are held to the task's left-right symmetry."""
    roles: tuple[str, ...] = struct.field(pytree_node=False, default=())
    """If there are roles, every array has a first axis with one row of weights for each role."""
    entities: tuple[str, ...] = struct.field(pytree_node=False, default=())
    """The names of each entity's features. It is empty if the policy has no attention."""
    network: str = struct.field(pytree_node=False, default="mlp")
    """The entry of `NETWORKS` whose weights `layers` holds."""

    @classmethod
    def of_roles(cls, policies: Mapping[str, "Policy"]) -> "Policy":
        """Joins one policy for each role into a single policy."""
        roles = tuple(sorted(policies))
        return trees.stack([policies[role] for role in roles]).replace(roles=roles)

    def for_role(self, role: str) -> "Policy":
        """The policy for one role. A policy without roles can play any role."""
        if not self.roles:
            return self
        if role not in self.roles:
            raise DohyoError(f"The policy plays {' and '.join(self.roles)}, and can't take the role of {role}.")
        return trees.take(self, self.roles.index(role)).replace(roles=())

    @property
    def architecture(self) -> Network:
        return NETWORKS[self.network]

    @property
    def shape(self) -> Shape:
        return self.architecture.shape(self.layers)

    @property
    def hidden(self) -> tuple[int, ...]:
        """The width of each hidden layer."""
        return self.shape.hidden

    @property
    def attention(self) -> int:
        """The width of the attention to entities, or 0 if there is none."""
        return self.shape.attention

    @property
    def memory_size(self) -> int:
        """The size of the recurrent state, or 0 if the policy is feed-forward."""
        return self.shape.memory_size

    def blank_memory(self, *batch: int) -> Memory:
        """The memory with which an episode begins."""
        return jnp.zeros((*batch, self.memory_size), jnp.float32)

    def remember(self, memory: Memory, features: Float[Array, "*batch features"]) -> Memory:
        """The memory once the policy has seen these raw features."""
        if not self.memory_size:
            return memory
        if self.roles:
            return self._by_role(features, lambda own: own.remember(memory, features))
        return self.architecture.remember(self.layers, memory, normalise(features, self.obs_mean, self.obs_std))

    def distribution(
        self, features: Float[Array, "*batch features"], entities: Entities | None = None, memory: Memory | None = None
    ) -> Distribution:
        """The distribution of actions, given raw features in the order of `self.features`.

        A recurrent policy also needs the `memory` that `remember` returned for these features.
        """
        if self.roles:
            return self._by_role(features, lambda own: own.distribution(features, entities, memory))
        outputs = self.architecture.apply(self.layers, self._inputs(features, memory), entities)
        if self.discrete:
            return Categorical(outputs)
        return Gaussian(outputs, jnp.broadcast_to(self.log_std, outputs.shape))

    def activations(
        self, features: Float[Array, "*batch features"], entities: Entities | None, memory: Memory | None = None
    ) -> dict[str, Array]:
        """The output of each hidden layer, by name. The policy must have no roles."""
        return self.architecture.activations(self.layers, self._inputs(features, memory), entities)

    def read(self, obs: Observation, spaces: Spaces) -> Float[Array, "*batch features"]:
        """Picks the policy's own features, by name, out of a task's observation."""
        return spaces.read(obs, self.features)

    def act(self, obs: Observation, spaces: Spaces, key: Array) -> Array:
        """The most likely action. `key` is not used. A recurrent policy plays through `step`."""
        return self.best(self.read(obs, spaces), Entities.of(obs))

    def step(self, obs: Observation, spaces: Spaces, key: Array, memory: Memory) -> tuple[Array, Memory]:
        """The most likely action, and the memory for the next step. Begin each episode with `blank_memory`."""
        features = self.read(obs, spaces)
        memory = self.remember(memory, features)
        return self.best(features, Entities.of(obs), memory), memory

    def best(
        self, features: Float[Array, "*batch features"], entities: Entities | None = None, memory: Memory | None = None
    ) -> Array:
        """The most likely action, clipped to [-1, 1] if it is continuous."""
        action = self.distribution(features, entities, memory).mode()
        return action if self.discrete else jnp.clip(action, -1.0, 1.0)

    def check_fits(self, spaces: Spaces) -> None:
        """Raises an error that names the cause if the policy can't play a task with these spaces."""
        if (self.actions, self.discrete) != (spaces.actions, spaces.discrete):
            odd = sorted(set(self.actions) ^ set(spaces.actions))
            raise DohyoError(
                f"it has {len(self.actions)} actions and the task has {len(spaces.actions)}, which differ"
                f" in {_some(odd) or 'order or kind'}. Use the body that it was trained with."
            )
        if missing := [name for name in self.features if name not in spaces.shown + spaces.zero_if_hidden]:
            raise DohyoError(
                f"it reads {_some(missing)}, which this task doesn't show. Use the task it was trained in."
            )
        if self.entities not in ((), spaces.entities):
            raise DohyoError("it attends to entities that this task doesn't show. Use the task it was trained in.")

    def adapt(self, spaces: Spaces) -> "Policy":
        """A policy that behaves the same in other spaces. Features and actions are matched by name.

        New features have no effect, missing features are taken at their mean, and new actions are zero.
        """
        if self.roles:
            if not {f"role.{role}" for role in self.roles} <= set(spaces.features):
                raise DohyoError(f"The policy plays {' and '.join(self.roles)}, and this task has other roles.")
            return self.of_roles({role: self.for_role(role).adapt(spaces) for role in self.roles})
        if self.discrete != spaces.discrete or not set(self.actions) & set(spaces.actions):
            raise DohyoError("the policy has no action in common with the task.")
        if self.entities not in ((), spaces.entities):
            raise DohyoError("the policy attends to entities that the task doesn't show.")
        if (self.features, self.actions) == (spaces.features, spaces.actions):
            return jax.tree.map(jnp.asarray, self)
        inputs = functools.partial(_by_name, self.features, spaces.features)
        outputs = functools.partial(_by_name, self.actions, spaces.actions)
        return self.replace(
            layers=self.architecture.adapt(self.layers, len(self.features), inputs, outputs),
            log_std=outputs(self.log_std, self.log_std.mean()),
            obs_mean=inputs(self.obs_mean),
            obs_std=inputs(self.obs_std, 1.0),
            features=spaces.features,
            actions=spaces.actions,
        )

    def _inputs(self, features: Array, memory: Memory | None) -> Array:
        if self.memory_size and memory is None:
            raise DohyoError(
                "The policy is recurrent, so it needs its memory. Begin with `memory = policy.blank_memory(*batch)`,"
                " and call `action, memory = policy.step(obs, spaces, key, memory)`."
            )
        return with_memory(normalise(features, self.obs_mean, self.obs_std), memory)

    def _by_role(self, features: Array, compute: Callable[["Policy"], T]) -> T:
        """For each row, the result of the policy whose role its features show."""
        chosen, *others = (compute(self.for_role(role)) for role in self.roles)
        for role, own in zip(self.roles[1:], others, strict=True):
            chosen = trees.select(features[..., self.features.index(f"role.{role}")] > 0.5, own, chosen)
        return chosen


def _by_name(old: tuple[str, ...], new: tuple[str, ...], values: Array, default: Array | float = 0.0) -> Array:
    """Rearranges the last axis of `values` from the `old` names to the `new`. A new name takes `default`."""
    picked = values[..., np.array([old.index(name) if name in old else 0 for name in new])]
    return jnp.where(np.broadcast_to([name in old for name in new], picked.shape), picked, default)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
