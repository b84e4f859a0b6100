"""Reward terms for any humanoid task. Each gives one number per player, and the config gives it a weight.

Costs are negative, so every weight is positive.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from arena.mdp.safety import measures
from arena.mdp.terms import Terms
from arena.mdp.world import Moment, PerPlayer, Step
from arena.utils import frames

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask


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


def energy(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the kilowatts that the servos put in or take out."""
    asked, limits = task.servo_torques(step, step.after)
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


def near_target(task: "HumanoidTask", step: Step) -> PerPlayer:
    return jnp.exp(-0.5 * frames.length(task.target(step.after) - step.after.players.xy) ** 2)


def push(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Metres by which the opponent moved outward, less one's own. The two rewards sum to zero."""
    outward = frames.length(step.after.players.xy) - frames.length(step.before.players.xy)
    return outward[::-1] - outward


def result(task: "HumanoidTask", step: Step) -> PerPlayer:
    """1 for a win and -1 for a loss."""
    return step.outcome


def draw(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The cost of a game that ends undecided."""
    return -(step.terminated & (step.outcome == 0)).astype(jnp.float32)


def safety(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the sum of the severities of the measures that the step violates."""
    severities = task.settings.safety.severities
    costs = [jnp.where(each.violated, severities[name], 0.0) for name, each in measures.read(task, step).items()]
    return -jnp.stack(costs).sum(axis=0)


_SHARED = (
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
    near_target,
    push,
    result,
    draw,
    safety,
)
REWARDS: Terms[Step, Array] = Terms("reward term", "reward_", {term.__name__: term for term in _SHARED})
