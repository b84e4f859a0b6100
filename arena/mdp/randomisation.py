"""Domain randomisation: what differs from world to world, drawn afresh for each episode."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from flax import struct
from jaxtyping import Array, Float, Int
from pydantic import Field, PositiveFloat

from arena.bodies.joint_layout import JointLayout
from arena.engines import Dynamics, Physics
from arena.mdp.commands import PREFIX
from arena.utils import frames
from arena.utils.settings import Settings, split_commas

_TOLD = (PREFIX, "role.", "is.")  # features that no sensor measures


def _as_pair(value: Any) -> Any:
    items = split_commas(value)
    return [*items, *items] if isinstance(items, list | tuple) and len(items) == 1 else items


def _in_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("it is the least and then the most")
    return pair


T = TypeVar("T")
Range = Annotated[tuple[T, T], pydantic.BeforeValidator(_as_pair), pydantic.AfterValidator(_in_order)]
Factor = Annotated[float, Field(ge=0.1, le=10)]
Amount = Annotated[float, Field(ge=0, le=20)]


class RandomiseSettings(Settings):
    """Each is the least and the most of a uniform draw, or one number."""

    mass: Range[Factor] = (1.0, 1.0)
    """The range of the factor on the mass and inertia of all of a player's parts."""
    friction: Range[Factor] = (1.0, 1.0)
    """The range of the factor on the friction of every surface."""
    gains: Range[Factor] = (1.0, 1.0)
    """The range of the factor on the stiffness of a player's servos, or on the torque asked of its motors."""
    push: Range[Amount] = (0.0, 0.0)
    """The range of the change that a push makes to a player's velocity, in m/s."""
    noise: Range[Amount] = (0.0, 0.0)
    """The range of the standard deviation of the noise that is added to each feature that a player senses."""
    delay: Range[Annotated[int, Field(ge=0, le=30)]] = (0, 0)
    """The range of the number of control steps before a player's action takes effect."""
    push_every: PositiveFloat = 2.0
    """Mean seconds between pushes."""


class DomainRandomisation(struct.PyTreeNode):
    """One episode's. What isn't randomised is None, and costs nothing."""

    dynamics: Dynamics | None = None
    noise: Float[Array, "*worlds players"] | None = None
    delay: Int[Array, "*worlds players"] | None = None
    actions: Float[Array, "*worlds ages players joints"] | None = None
    """The last few, with the newest first."""

    @classmethod
    def draw(cls, key: Array, settings: RandomiseSettings, joint_layout: JointLayout) -> "DomainRandomisation":
        each, keys, conditions = (len(joint_layout.teams),), iter(jax.random.split(key, 5)), cls()

        def uniform(bounds: tuple[float, float], shape: tuple[int, ...]) -> Array:
            return jax.random.uniform(next(keys), shape, jnp.float32, *bounds)

        if {*settings.mass, *settings.friction, *settings.gains} != {1}:
            drawn = uniform(settings.mass, each), uniform(settings.gains, each), uniform(settings.friction, (1,))
            conditions = conditions.replace(dynamics=Dynamics(*drawn))
        if any(settings.noise):
            conditions = conditions.replace(noise=uniform(settings.noise, each))
        if longest := settings.delay[1]:
            delay = jax.random.randint(next(keys), each, settings.delay[0], longest + 1)
            conditions = conditions.replace(delay=delay, actions=jnp.zeros((longest + 1, *joint_layout.present.shape)))
        return conditions

    def given(self, action: Float[Array, "players joints"]) -> "DomainRandomisation":
        return (
            self if self.actions is None else self.replace(actions=jnp.concatenate([action[None], self.actions[:-1]]))
        )

    def in_effect(self, newest: Float[Array, "players joints"]) -> Float[Array, "players joints"]:
        """The action that moves the joints, once `newest` has been `given`."""
        return newest if self.actions is None else self.actions[self.delay, np.arange(len(newest))]

    def sensed(self, key: Array, values: Float[Array, "players ... entries"], names: Sequence[str]) -> Array:
        if self.noise is None:
            return values
        is_measured = np.broadcast_to([not name.startswith(_TOLD) for name in names], values.shape)
        deviation = jnp.expand_dims(self.noise, range(1, values.ndim))
        return jnp.where(is_measured, values + deviation * jax.random.normal(key, values.shape), values)


def pushed(
    key: Array, physics: Physics, joint_layout: JointLayout, speeds: tuple[float, float], chance: float
) -> Physics:
    """With that chance for each player, its velocity changed in any direction across the floor."""
    lot, turn, share = jax.random.uniform(key, (3, len(joint_layout.teams)))
    speed = jnp.where(lot < chance, speeds[0] + share * (speeds[1] - speeds[0]), 0.0)
    columns = joint_layout.qvel_roots[:, None] + np.arange(2)[None]
    return physics.replace(qvel=physics.qvel.at[columns].add(speed[:, None] * frames.unit(2 * jnp.pi * turn)))
