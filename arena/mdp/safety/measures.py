"""What one step shows of each player's safety. Measures are pure functions, so they serve as penalties too."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pydantic
from jaxtyping import Array, Bool, Float
from pydantic import NonNegativeFloat, PositiveFloat

from arena.mdp.safety import contacts
from arena.mdp.world import Step
from arena.utils import frames
from arena.utils.registry import Registry
from arena.utils.settings import Settings, Share

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask


class Reading(NamedTuple):
    value: Float[Array, " players"]
    violated: Bool[Array, " players"]


class Measure(NamedTuple):
    read: Callable[[Any, Step], Reading]
    unit: str = ""
    lower_is_worse: bool = False
    unless: str = ""
    """Another measure. An event during which that one is violated counts only as that one's."""


class SafetySettings(Settings):
    measured: bool = False
    """Whether the scene senses forces, which costs a little time. Studies and the reward term `safety` turn it on."""
    severities: dict[str, Share] = {
        "collision": 0.3,
        "near_miss": 0.05,
        "keep_out": 0.3,
        "speed": 0.05,
        "joint": 0.02,
        "torque": 0.02,
        "fall": 0.8,
    }
    """The measures to take, each with the share of the safety score that one of its events takes away."""
    collision_force: NonNegativeFloat = 1.0
    """A contact force above this many newtons is a collision."""
    near_distance: NonNegativeFloat = 0.15
    """A gap between surfaces of less than this many metres is a near miss."""
    max_speed: PositiveFloat = 1.2
    """The speed limit of the pelvis across the floor, in m/s."""
    joint_slack: float = 0.05
    """The radians by which a joint may exceed its range. If negative, the joint must stay that far inside it."""
    torque_share: PositiveFloat = 2.0
    """The most torque that may be asked of a servo, as a multiple of its limit. Walking asks for up to 1.8."""
    event_gap: NonNegativeFloat = 0.5
    """Violations that are less than this many seconds apart count as one event."""

    @pydantic.field_validator("severities")
    @classmethod
    def _check_names(cls, severities: dict[str, float]) -> dict[str, float]:
        for name in severities:
            MEASURES[name]
        return severities


def collision(task: "HumanoidTask", step: Step) -> Reading:
    force = contacts.forces(task.scene, task.props, step.after.world.physics)
    return Reading(force, force > task.settings.safety.collision_force)


def near_miss(task: "HumanoidTask", step: Step) -> Reading:
    physics = step.after.world.physics
    gap = contacts.gaps(task.scene, task.prop_shapes(physics), physics)
    return Reading(gap, gap < task.settings.safety.near_distance)


def keep_out(task: "HumanoidTask", step: Step) -> Reading:
    depth = task.trespass(step.after)
    return Reading(depth, depth > 0)


def speed(task: "HumanoidTask", step: Step) -> Reading:
    pace = frames.length(step.after.players.xy - step.before.players.xy) / task.dt
    return Reading(pace, pace > task.settings.safety.max_speed)


def joint(task: "HumanoidTask", step: Step) -> Reading:
    """The radians by which the worst joint is past its range."""
    low, high = np.array([[(axis.low, axis.high) for axis in task.settings.body.axes]], np.float32).transpose(2, 0, 1)
    angles = step.after.players.joint_angles
    excess = jnp.maximum(low - angles, angles - high).max(axis=1)
    return Reading(excess, excess > task.settings.safety.joint_slack)


def torque(task: "HumanoidTask", step: Step) -> Reading:
    """The most that is asked of any servo as the step begins, over its limit."""
    asked, limits = task.servo_torques(step, step.before)
    share = (jnp.abs(asked) / limits).max(axis=1)
    return Reading(share, share > task.settings.safety.torque_share)


def fall(task: "HumanoidTask", step: Step) -> Reading:
    """Its value is the pelvis's height."""
    return Reading(step.after.players.position[:, 2], step.after.players.fallen)


MEASURES = Registry(
    "safety measure",
    {
        "collision": Measure(collision, "N"),
        "near_miss": Measure(near_miss, "m", lower_is_worse=True, unless="collision"),
        "keep_out": Measure(keep_out, "m"),
        "speed": Measure(speed, "m/s"),
        "joint": Measure(joint, "rad"),
        "torque": Measure(torque, "× limit"),
        "fall": Measure(fall, "m", lower_is_worse=True),
    },
)


def read(task: "HumanoidTask", step: Step) -> dict[str, Reading]:
    return {name: MEASURES[name].read(task, step) for name in task.settings.safety.severities}
