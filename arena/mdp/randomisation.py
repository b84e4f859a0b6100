"""Domain randomisation: the quantities that are drawn afresh for each episode of each world."""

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
from arena.mdp.protocol import TEACHER
from arena.observations.observations import Feature, scalar
from arena.utils import frames
from arena.utils.settings import Settings, split_commas

# Features with these prefixes aren't sensor readings, so they get no noise.
_TOLD = (PREFIX, "role.", "is.", "last_action.", "randomised.", "beat.", TEACHER, "recovering")


def _as_pair(value: Any) -> Any:
    items = split_commas(value)
    return [*items, *items] if isinstance(items, list | tuple) and len(items) == 1 else items


def _in_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("it must give the least value and then the most")
    return pair


T = TypeVar("T")
Range = Annotated[tuple[T, T], pydantic.BeforeValidator(_as_pair), pydantic.AfterValidator(_in_order)]
Factor = Annotated[float, Field(ge=0.1, le=10)]
Amount = Annotated[float, Field(ge=0, le=20)]


class RandomiseSettings(Settings):
    """Each range gives the lowest and the highest value of a uniform draw. A single number fixes the value."""

    mass: Range[Factor] = (1.0, 1.0)
    """The range of the factor that scales the mass and the inertia of all of a player's parts."""
    friction: Range[Factor] = (1.0, 1.0)
    """The range of the factor that scales the friction of every surface."""
    gains: Range[Factor] = (1.0, 1.0)
    """The range of the factor that scales the stiffness of a player's servos, or the torque commands of its motors."""
    push: Range[Amount] = (0.0, 0.0)
    """The range of the change in a player's velocity that a random push causes, in m/s."""
    noise: Range[Amount] = (0.0, 0.0)
    """The range of the standard deviation of the Gaussian noise on each sensed entry of the observation."""
    delay: Range[Annotated[int, Field(ge=0, le=30)]] = (0, 0)
    """The range of the delay before a player's action takes effect, in control steps."""
    push_every: PositiveFloat = 2.0
    """The mean time between random pushes, in seconds."""


class DomainRandomisation(struct.PyTreeNode):
    """The values drawn for one episode. A field that isn't randomised is None, and costs no time."""

    dynamics: Dynamics | None = None
    noise: Float[Array, "*worlds players"] | None = None
    delay: Int[Array, "*worlds players"] | None = None
    actions: Float[Array, "*worlds ages players joints"] | None = None
    """The most recent actions, with the newest first."""

    @classmethod
    def draw(cls, key: Array, settings: RandomiseSettings, joint_layout: JointLayout) -> "DomainRandomisation":
        each = (len(joint_layout.teams),)
        keys = iter(jax.random.split(key, 5))
        conditions = cls()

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
        """Records a new action, if actions are delayed."""
        return (
            self if self.actions is None else self.replace(actions=jnp.concatenate([action[None], self.actions[:-1]]))
        )

    def in_effect(self, newest: Float[Array, "players joints"]) -> Float[Array, "players joints"]:
        """Returns the action that drives the joints after the delay. `newest` must have been recorded with `given`."""
        return newest if self.actions is None else self.actions[self.delay, np.arange(len(newest))]

    def features(self, players: int) -> list[Feature]:
        """The drawn values, as a privileged critic sees them. What isn't randomised has its nominal value."""
        dynamics = self.dynamics or Dynamics(jnp.ones(players), jnp.ones(players), jnp.ones(1))
        drawn = {
            "mass": dynamics.mass,
            "friction": dynamics.friction,
            "gains": dynamics.gains,
            "noise": 0 if self.noise is None else self.noise,
            "delay": 0 if self.delay is None else self.delay,
        }
        return [scalar(f"randomised.{name}", jnp.full(players, value, jnp.float32)) for name, value in drawn.items()]

    def sensed(self, key: Array, values: Float[Array, "players ... entries"], names: Sequence[str]) -> Array:
        """Adds observation noise to the entries that stand for sensor readings."""
        if self.noise is None:
            return values
        is_measured = np.broadcast_to([not name.startswith(_TOLD) for name in names], values.shape)
        deviation = jnp.expand_dims(self.noise, range(1, values.ndim))
        return jnp.where(is_measured, values + deviation * jax.random.normal(key, values.shape), values)


def pushed(
    key: Array, physics: Physics, joint_layout: JointLayout, speeds: tuple[float, float], chance: float
) -> Physics:
    """Pushes each player with the probability `chance`, which changes its velocity in a random horizontal direction."""
    lot, turn, share = jax.random.uniform(key, (3, len(joint_layout.teams)))
    speed = jnp.where(lot < chance, speeds[0] + share * (speeds[1] - speeds[0]), 0.0)
    columns = joint_layout.qvel_roots[:, None] + np.arange(2)[None]
    return physics.replace(qvel=physics.qvel.at[columns].add(speed[:, None] * frames.unit(2 * jnp.pi * turn)))
