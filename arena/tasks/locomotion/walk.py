"""One humanoid that walks from target to target, and is shoved at random times."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import mujoco
from flax import struct
from jaxtyping import Array, Float
from pydantic import NonNegativeFloat, PositiveFloat

from arena.engines import Physics
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.randomisation import pushed
from arena.mdp.rewards import approach, posture
from arena.mdp.settings import HumanoidSettings
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations.inputs import ObservationInputs
from arena.scene import scenery
from arena.scene.players import Players
from arena.tasks.locomotion import gait
from arena.utils import frames

_LONGEST_STEP = 0.5  # seconds


class ShovedSettings(HumanoidSettings):
    shove_speed: NonNegativeFloat = 0.6
    """The largest change in the body's velocity that a random shove causes, in m/s."""
    shove_every: PositiveFloat = 2.0
    """The mean time between random shoves, in seconds."""


class WalkSettings(ShovedSettings):
    name: str = "walk"
    rewards: dict[str, float] = {
        "alive": 0.8,
        "approach": 1.0,
        "facing": 0.5,
        "upright": 0.5,
        "posture": 1.5,
        "smoothness": 0.2,
        "grounded": 0.2,
        "upright_posture": 0.0,
        "arm_swing": 0.0,
        "stride": 0.0,
    }
    target_distance: tuple[PositiveFloat, PositiveFloat] = (1.0, 4.0)
    """The shortest and the longest distance to a new target, in metres."""
    target_radius: PositiveFloat = 0.3
    """The distance from a target within which it counts as reached, in metres."""


class Route(struct.PyTreeNode):
    """The current target, and the number of targets that have been reached."""

    target: Float[Array, "*worlds 1 2"]
    reached: Float[Array, "*worlds"]
    lead_time: Float[Array, "*worlds 1"] | None = None
    """The seconds for which the left leg has been ahead, or minus those of the right. Only `stride` keeps it."""


S = TypeVar("S", bound=HumanoidSettings)


class Seeking(HumanoidTask[S]):
    """The base of tasks with a target painted on the floor.

    They need `memory.target` and the setting `target_radius`.
    """

    settings: Any
    observation = "target"

    def target(self, now: Moment) -> Float[Array, "players 2"]:
        return now.world.memory.target

    def decorate(self, spec: mujoco.MjSpec) -> None:
        scenery.paint(spec, "target", self.settings.target_radius, scenery.GOLD)

    def marks(self, world: World) -> dict[str, Float[Array, " 3"]]:
        return {"target": jnp.append(world.memory.target[0], self.settings.target_radius)}

    def observation_inputs(self, now: Moment) -> ObservationInputs:
        return super().observation_inputs(now)._replace(target=self.target(now))


class Walk(Seeking[WalkSettings]):
    Settings = WalkSettings

    def first_memory(self, key: Array, players: Players) -> Route:
        target = players.xy + _draw_offset(key, *self.settings.target_distance)[None]
        lead_time = jnp.zeros(1) if self.settings.rewards.get("stride") else None
        return Route(target, jnp.zeros(()), lead_time)

    def advance(self, key: Array, now: Moment) -> World:
        target_key, shove_key = jax.random.split(key)
        route = now.world.memory
        physics = now.world.physics
        arrived = frames.length(route.target - now.players.xy)[0] < self.settings.target_radius
        target = jnp.where(arrived, self.first_memory(target_key, now.players).target, route.target)
        lead_time = None if route.lead_time is None else self._lead_time(now)
        return now.world.replace(
            memory=Route(target, route.reached + arrived.astype(jnp.float32), lead_time),
            physics=shoved(self, physics, shove_key),
        )

    def summary(self, now: Moment) -> dict[str, Array]:
        reached = now.world.memory.reached
        return {"targets_reached": reached, "success_rate": (reached > 0) & ~now.players.fallen[0]}

    def reward_upright_posture(self, step: Step) -> PerPlayer:
        """Like `posture`, but measured from an upright pose with the arms down. For a robot, it is `posture`."""
        if self.settings.robot.is_robot:
            return posture(self, step)
        return -gait.posture_error(self.joint_layout, step.after.players)

    def reward_arm_swing(self, step: Step) -> PerPlayer:
        """1 minus the mean radians by which the arms are from swinging against the legs. For a robot, it is 0."""
        if self.settings.robot.is_robot:
            return jnp.zeros(1)
        return 1.0 - gait.arm_error(self.joint_layout, step.after.players)

    def reward_stride(self, step: Step, *, angle: PositiveFloat = 0.7, speed: PositiveFloat = 1.8) -> PerPlayer:
        """`approach`, times the angle between the legs as a share of `angle` radians. For a robot, it is 0.

        It pays only while a foot is down and the legs take turns to lead, so neither a leap nor a gallop earns it.
        """
        if self.settings.robot.is_robot:
            return jnp.zeros(1)
        players = step.after.players
        share = jnp.minimum(jnp.abs(gait.left_lead(self.joint_layout, players)) / angle, 1.0)
        is_walking = players.feet_down.any(axis=1) & (jnp.abs(self._lead_time(step.after)) < _LONGEST_STEP)
        return jnp.where(is_walking, share * approach(self, step, speed=speed), 0.0)

    def _lead_time(self, now: Moment) -> PerPlayer:
        """The memory's `lead_time`, with the step that led to this moment."""
        leader = jnp.sign(gait.left_lead(self.joint_layout, now.players))
        so_far = jnp.maximum(leader * now.memory.lead_time, 0.0)
        return leader * (so_far + self.dt)


def shoved(task: HumanoidTask, physics: Physics, key: Array) -> Physics:
    return pushed(
        key, physics, task.joint_layout, (0.0, task.settings.shove_speed), task.dt / task.settings.shove_every
    )


def _draw_offset(key: Array, shortest: float, longest: float) -> Float[Array, " 2"]:
    turn, share = jax.random.uniform(key, (2,))
    return (shortest + share * (longest - shortest)) * frames.unit(2 * jnp.pi * turn)
