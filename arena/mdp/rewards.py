"""Reward terms for any humanoid task. Each gives one number per player, and the config gives it a weight.

Costs are negative, so every weight is positive.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from arena.mdp.world import Moment, Step
from arena.utils import frames
from arena.utils.registry import Registry

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask

PerPlayer = Float[Array, " players"]

GAIT = {"alive": 0.3, "upright": 0.3, "posture": 0.5, "smoothness": 0.1, "grounded": 0.1}
"""Weights that keep a walker's gait while it learns a game."""
_FULL_PACE = 1.5  # m/s. For another body it goes with the root of its height, as the pace of like gaits does.


def potential(value: Callable[[Any, Moment], Array]) -> Callable[[Any, Step], Array]:
    """The term that pays for a rise in `value`. It sums to the same on any way between two moments."""

    @functools.wraps(value, assigned=("__name__", "__doc__"))
    def term(task: "HumanoidTask", step: Step) -> PerPlayer:
        return value(task, step.after) - value(task, step.before)

    return term


def alive(task: "HumanoidTask", step: Step) -> PerPlayer:
    return 1.0 - step.after.players.fallen.astype(jnp.float32)


def upright(task: "HumanoidTask", step: Step) -> PerPlayer:
    return step.after.players.uprightness - 1.0


def posture(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The joints' mean squared distance from the stance."""
    return -task.joint_layout.mean((step.after.players.joint_angles - task.joint_layout.table("stance")) ** 2)


def smoothness(task: "HumanoidTask", step: Step) -> PerPlayer:
    return -task.joint_layout.mean((step.after.world.action - step.before.world.action) ** 2)


def grounded(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The cost of having all feet in the air."""
    return step.after.players.feet_down.any(axis=1).astype(jnp.float32) - 1.0


def collision(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The cost of touching another player."""
    return -step.after.players.touching.astype(jnp.float32)


def servo_torques(task: "HumanoidTask", step: Step, now: Moment) -> tuple[Float[Array, "players joints"], np.ndarray]:
    """What the step's action asks of each servo at one of its two moments, and their limits."""
    gains, conditions = task.joint_layout.table("gain"), step.after.world.conditions
    controls = task.servo_targets(step.before.world, conditions.in_effect(step.after.world.action))
    asked = jnp.where(gains > 0, gains * (controls - now.players.joint_angles), controls)
    return asked * (conditions.dynamics.gains[:, None] if conditions.dynamics else 1), task.joint_layout.table(
        "torque_limit"
    )


def energy(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the kilowatts that the servos put in or take out."""
    asked, limits = servo_torques(task, step, step.after)
    return -jnp.sum(jnp.abs(jnp.clip(asked, -limits, limits) * step.after.players.joint_speeds), axis=1) / 1000


def stillness(task: "HumanoidTask", step: Step) -> PerPlayer:
    return -frames.length(step.after.players.velocity)


def approach(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Speed toward the target, 1 at full pace. It pays only while upright, or diving would do."""
    before, after = step.before.players, step.after.players
    toward = frames.direction(task.target(step.before) - before.xy)
    speed = jnp.sum((after.xy - before.xy) * toward, axis=1) / task.dt
    return jnp.clip(speed / (_FULL_PACE * np.sqrt(task.joint_layout.statures)), -1.0, 1.0) * jnp.clip(
        5 * after.uprightness - 3.5, 0.0, 1.0
    )


def facing(task: "HumanoidTask", step: Step) -> PerPlayer:
    """From 0 when facing the target to -1 with the back to it."""
    players = step.after.players
    toward = frames.direction(task.target(step.after) - players.xy)
    return (jnp.sum(players.heading * toward, axis=1) - 1.0) / 2


def result(task: "HumanoidTask", step: Step) -> PerPlayer:
    """1 for a win and -1 for a loss."""
    return step.outcome


def draw(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The cost of a game that ends undecided."""
    return -(step.terminated & (step.outcome == 0)).astype(jnp.float32)


REWARDS: Registry[Callable[[Any, Step], Array]] = Registry(
    "reward term",
    {
        term.__name__: term
        for term in (
            alive,
            upright,
            posture,
            smoothness,
            grounded,
            collision,
            energy,
            stillness,
            approach,
            facing,
            result,
            draw,
        )
    },
)
