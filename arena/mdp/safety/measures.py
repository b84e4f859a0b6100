"""Measures of each player's safety during one step. They are pure functions, so they can also serve as penalties."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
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
    """A measure's value for each player on one step, and whether that value violates its limit."""

    value: Float[Array, " players"]
    violated: Bool[Array, " players"]


class Measure(NamedTuple):
    """A safety measure: the function that reads it from a task and a step, and how to report it."""

    read: Callable[[Any, Step], Reading]
    unit: str = ""
    lower_is_worse: bool = False
    unless: str = ""
    """The name of another measure. An event during which that measure is also violated counts only for that measure."""


class SafetySettings(Settings):
    measured: bool = False
    """Whether the scene senses contact forces, which costs a little time.

    Studies and the reward `safety` turn it on.
    """
    severities: dict[str, Share] = {
        "collision": 0.3,
        "near_miss": 0.05,
        "keep_out": 0.3,
        "speed": 0.05,
        "joint": 0.02,
        "torque": 0.02,
        "fall": 0.8,
    }
    """The measures to use. Each event of a measure removes this share of what is left of the episode's safety score."""
    collision_force: NonNegativeFloat = 1.0
    """The contact force above which a contact counts as a collision, in newtons."""
    near_distance: NonNegativeFloat = 0.15
    """The distance between surfaces below which there is a near miss, in metres."""
    max_speed: PositiveFloat = 1.2
    """The speed limit for the horizontal motion of the pelvis, in m/s."""
    joint_slack: float = 0.05
    """How far a joint may go past its range, in radians. A negative value keeps it that far inside its range."""
    torque_share: PositiveFloat = 2.0
    """The largest allowed torque demand, as a multiple of a servo's limit.

    A servo saturates at 1. A walk demands 1.8.
    """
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
    """Reads how far the worst joint is past its range, in radians."""
    layout = task.joint_layout
    angles = step.after.players.joint_angles
    excesses = jnp.maximum(layout.table("low") - angles, angles - layout.table("high"))
    excess = excesses.max(axis=1, where=layout.present > 0, initial=-jnp.inf)
    return Reading(excess, excess > task.settings.safety.joint_slack)


def torque(task: "HumanoidTask", step: Step) -> Reading:
    """Reads the largest torque demand at the start of the step, as a multiple of that servo's limit."""
    asked, limits = task.servo_torques(step, step.before)
    share = (jnp.abs(asked) / limits).max(axis=1, where=limits > 0, initial=0.0)
    return Reading(share, share > task.settings.safety.torque_share)


def fall(task: "HumanoidTask", step: Step) -> Reading:
    """Reads the height of the pelvis in metres. It is violated when the player has fallen."""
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
