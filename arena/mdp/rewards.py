"""The reward terms that suit any humanoid task. Each returns one number for each player, and the config weights it.

A penalty is a negative number, so every weight is positive. To add a term here, write its function and list it at the
end of this file. A term that only one task can have is a method of that task, called `reward_NAME`. Any further
arguments of a term are parameters, which the config can set.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import PositiveFloat

from arena.mdp.safety import measures
from arena.mdp.terms import Terms
from arena.mdp.world import PerPlayer, Step
from arena.utils import frames

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask


GAIT = {"alive": 0.3, "upright": 0.3, "posture": 0.5, "smoothness": 0.1, "grounded": 0.1}
"""The weights of the terms that preserve a walking policy's gait while it learns a game."""


def potential(value: Callable[..., Array]) -> Callable[..., Array]:
    """Turns a potential into the term that rewards its increase.

    Its sum doesn't depend on the path between two states.
    """

    @functools.wraps(value, assigned=("__name__", "__doc__"))
    def term(task: "HumanoidTask", step: Step, **parameters: Any) -> PerPlayer:
        return value(task, step.after, **parameters) - value(task, step.before, **parameters)

    return term


def alive(task: "HumanoidTask", step: Step) -> PerPlayer:
    """1 while the player is on its feet, and 0 when it has fallen."""
    return 1.0 - step.after.players.fallen.astype(jnp.float32)


def upright(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The cosine of the root's tilt, minus 1."""
    return step.after.players.uprightness - 1.0


def root_height(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The root's height as a share of its height in the stance, up to 1."""
    return jnp.minimum(step.after.players.position[:, 2] / task.joint_layout.heights, 1.0)


def posture(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the mean squared difference between the joint angles and the stance, in radians squared."""
    return -task.joint_layout.mean((step.after.players.joint_angles - task.joint_layout.table("stance")) ** 2)


def smoothness(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the mean squared change of the action since the last step."""
    return -task.joint_layout.mean((step.after.world.action - step.before.world.action) ** 2)


def joint_limits(task: "HumanoidTask", step: Step, *, share: float = 0.9) -> PerPlayer:
    """Minus the summed radians by which the joints are outside the middle `share` of their ranges."""
    low = task.joint_layout.table("low")
    high = task.joint_layout.table("high")
    excess = jnp.abs(step.after.players.joint_angles - (low + high) / 2) - share * (high - low) / 2
    return -jnp.maximum(excess, 0.0).sum(axis=1)


def grounded(task: "HumanoidTask", step: Step) -> PerPlayer:
    """-1 when no foot touches the floor, and otherwise 0."""
    return step.after.players.feet_down.any(axis=1).astype(jnp.float32) - 1.0


def collision(task: "HumanoidTask", step: Step) -> PerPlayer:
    """-1 when the player touches another player, and otherwise 0."""
    return -step.after.players.touching.astype(jnp.float32)


def energy(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the mechanical power that the servos deliver or absorb, in kilowatts."""
    asked, limits = task.servo_torques(step, step.after)
    return -jnp.sum(jnp.abs(jnp.clip(asked, -limits, limits) * step.after.players.joint_speeds), axis=1) / 1000


def stillness(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the root's speed, in m/s."""
    return -frames.length(step.after.players.velocity)


def approach(task: "HumanoidTask", step: Step, *, speed: PositiveFloat = 1.5) -> PerPlayer:
    """The speed toward the target, from -1 to 1 at `speed` m/s. It fades as the player tilts, so diving earns nothing.

    For a robot, `speed` scales with the square root of its height, as the speed of similar gaits does.
    """
    before, after = step.before.players, step.after.players
    toward = frames.direction(task.target(step.before) - before.xy)
    closing = jnp.sum((after.xy - before.xy) * toward, axis=1) / task.dt
    return jnp.clip(closing / (speed * np.sqrt(task.joint_layout.statures)), -1.0, 1.0) * jnp.clip(
        5 * after.uprightness - 3.5, 0.0, 1.0
    )


def facing(task: "HumanoidTask", step: Step) -> PerPlayer:
    """0 when the player faces the target, falling to -1 when its back is to the target."""
    players = step.after.players
    toward = frames.direction(task.target(step.after) - players.xy)
    return (jnp.sum(players.heading * toward, axis=1) - 1.0) / 2


def near_target(task: "HumanoidTask", step: Step, *, std: PositiveFloat = 1.0) -> PerPlayer:
    """1 at the target, falling toward 0 as a Gaussian of the distance, with a standard deviation of `std` metres."""
    return jnp.exp(-0.5 * (frames.length(task.target(step.after) - step.after.players.xy) / std) ** 2)


def push(task: "HumanoidTask", step: Step) -> PerPlayer:
    """The metres by which the opponent moved away from the centre, minus the player's own.

    The two rewards sum to zero.
    """
    outward = frames.length(step.after.players.xy) - frames.length(step.before.players.xy)
    return outward[::-1] - outward


def result(task: "HumanoidTask", step: Step) -> PerPlayer:
    """1 for a win and -1 for a loss."""
    return step.outcome


def draw(task: "HumanoidTask", step: Step) -> PerPlayer:
    """-1 on the last step of a game that has no winner."""
    return -(step.terminated & (step.outcome == 0)).astype(jnp.float32)


def safety(task: "HumanoidTask", step: Step) -> PerPlayer:
    """Minus the sum of the severities of the measures that the step violates."""
    severities = task.settings.safety.severities
    costs = [jnp.where(each.violated, severities[name], 0.0) for name, each in measures.read(task, step).items()]
    return -jnp.stack(costs).sum(axis=0)


_SHARED = (
    alive,
    upright,
    root_height,
    posture,
    smoothness,
    joint_limits,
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
