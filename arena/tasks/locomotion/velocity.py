"""One robot that walks at a commanded velocity, and observes only what real hardware can measure."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jaxtyping import Array, Float
from pydantic import PositiveFloat

from arena.bodies.kinematics import Pose
from arena.bodies.robot_model import RobotModel, geoms_of
from arena.bodies.robot_skeleton import RobotSkeleton
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.randomisation import Range
from arena.mdp.settings import HumanoidSettings, Seconds
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations import deployment
from arena.observations.observations import Feature, scalar
from arena.observations.settings import ObservationSettings
from arena.scene.players import Players
from arena.scene.scene import PhysicsSettings
from arena.utils import frames
from arena.utils.errors import DohyoError
from arena.utils.settings import Share

_LAG = 0.06  # seconds by which the feet follow the gait's clock
_AIRBORNE = 0.3  # the share of its full height above which a swinging foot should be off the floor
_DAMPING = 0.03  # metres per radian


class VelocitySettings(HumanoidSettings):
    name: str = "velocity"
    physics: PhysicsSettings = PhysicsSettings(control_rate=50, substeps=4)
    observations: ObservationSettings = ObservationSettings(
        critic=("clean", "clean.base_lin_vel", "clean.height"),
        noise={"base_ang_vel": 0.12, "projected_gravity": 0.03, "joint_pos": 0.006, "joint_vel": 0.3},
    )
    seconds: Seconds = 20.0
    rewards: dict[str, float] = {
        "alive": 0.5,
        "linear_velocity": 3.0,
        "angular_velocity": 1.0,
        "foot_contacts": 1.0,
        "foot_heights": 0.7,
        "upright": 10.0,
        "joint_deviation": 0.5,
        "smoothness": 10.0,
        "joint_limits": 2.0,
    }
    forward: Range[float] = (-0.5, 1.0)
    """The range of the commanded speed ahead, in m/s."""
    leftward: Range[float] = (-0.5, 0.5)
    """The range of the commanded speed to the left, in m/s."""
    turn: Range[float] = (-1.0, 1.0)
    """The range of the commanded rate of turning to the left, in rad/s."""
    standing_share: Share = 0.1
    """The share of commands that are zero, at which the player steps on the spot."""
    command_every: PositiveFloat = 5.0
    """The mean time between new commands, in seconds."""
    gait_period: PositiveFloat = 0.6
    """The time of two steps, in seconds. The player observes a clock with this period."""
    step_height: PositiveFloat = 0.07
    """The height to which a swinging foot should rise, in metres."""


class VelocityMemory(struct.PyTreeNode):
    command: Float[Array, "*worlds 1 3"]
    """The speeds ahead and to the left, and the rate of turning."""
    last_action: Float[Array, "*worlds 1 joints"]
    """The last servo targets as deployment code sees them: from the default pose, and zero before the first."""


class Velocity(HumanoidTask[VelocitySettings]):
    Settings = VelocitySettings

    @functools.cached_property
    def lifts(self) -> Float[np.ndarray, "2 joints"]:
        """The radians that are added to the servos' targets at the top of the left foot's swing, and of the right's."""
        robot = self.joint_layout.robot_models[0]
        lifts = _lifts(robot) if len(robot.feet) == 2 else np.zeros((2, len(robot.joints)))
        return (self.settings.step_height * lifts).astype(np.float32)

    def neutral_targets(self, world: World) -> Float[Array, "1 joints"]:
        """Returns targets that lift the feet in turn, so that a policy needn't discover stepping."""
        return super().neutral_targets(world) + self._swings(world) @ self.lifts

    def export_data(self) -> dict[str, Any]:
        return super().export_data() | {"lifts": self.lifts.tolist()}

    def first_memory(self, key: Array, players: Players) -> VelocityMemory:
        command_key, lot_key = jax.random.split(key)
        settings = self.settings
        ranges = np.array([[settings.forward, settings.leftward, settings.turn]], np.float32)
        command = jax.random.uniform(command_key, (1, 3), minval=ranges[..., 0], maxval=ranges[..., 1])
        is_standing = jax.random.bernoulli(lot_key, settings.standing_share)
        return VelocityMemory(jnp.where(is_standing, 0.0, command), jnp.zeros_like(players.joint_angles))

    def advance(self, key: Array, now: Moment) -> World:
        when_key, command_key = jax.random.split(key)
        is_due = jax.random.uniform(when_key) < self.dt / self.settings.command_every
        command = jnp.where(is_due, self.first_memory(command_key, now.players).command, now.world.memory.command)
        lifted = self._swings(now.world, self.dt) @ self.lifts
        last_action = now.world.action + lifted / self.joint_layout.table("action_scale")
        return now.world.replace(memory=VelocityMemory(command, last_action))

    def features(self, now: Moment) -> list[Feature]:
        return [
            deployment.base_ang_vel(now.players),
            deployment.projected_gravity(now.players),
            *deployment.joint_readings(now.players, self.joint_layout.joints, now.world.memory.last_action),
            deployment.velocity_command(now.world.memory.command),
            self._phase(now.world),
        ]

    def optional_features(self, now: Moment) -> list[Feature]:
        privileged = deployment.base_lin_vel(now.players), scalar("height", now.players.position[:, 2])
        return [*super().optional_features(now), *privileged]

    def metrics(self, now: Moment) -> dict[str, Array]:
        velocity, turning = self._errors(now)
        return {"velocity_error": velocity[0], "turning_error": turning[0]}

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"success_rate": ~now.players.fallen[0]}

    def reward_linear_velocity(self, step: Step, *, std: float = 0.4) -> PerPlayer:
        """Falls exponentially from 1 with the error of the root's horizontal velocity, in m/s."""
        return jnp.exp(-self._errors(step.after)[0] / std)

    def reward_angular_velocity(self, step: Step, *, std: float = 0.7) -> PerPlayer:
        """Falls exponentially from 1 with the error of the root's rate of turning, in rad/s."""
        return jnp.exp(-self._errors(step.after)[1] / std)

    def reward_foot_contacts(self, step: Step) -> PerPlayer:
        """The share of the feet that are on the floor or off it when the gait's clock says so."""
        is_down = step.after.players.feet_down[:, _left_and_right(self.joint_layout.robot_models[0])]
        return (is_down == (self._swings(step.after.world, _LAG) < _AIRBORNE)).astype(jnp.float32).mean(axis=1)

    def reward_foot_heights(self, step: Step, *, std: float = 0.08) -> PerPlayer:
        """Falls exponentially from 1 with the errors of the soles' heights from the gait's, in metres."""
        robot = self.joint_layout.robot_models[0]
        skeleton = RobotSkeleton(robot)
        feet = self.body_state(step.after, skeleton.feet)
        clearance = skeleton.clearance(Pose(feet.position, feet.orientation), skeleton.feet)
        owners = [robot.model.geom_bodyid[robot.sole(robot.feet[foot])] for foot in _left_and_right(robot)]
        is_part = np.array([[robot.model.body(name).id in own for name in skeleton.feet] for own in owners])
        heights = jnp.where(is_part[None], clearance[:, None], jnp.inf).min(axis=-1)
        errors = heights - self.settings.step_height * self._swings(step.after.world, _LAG)
        return jnp.exp(-jnp.abs(errors).sum(axis=1) / std)

    def reward_joint_deviation(self, step: Step, *, stride_share: float = 0.1) -> PerPlayer:
        """Minus the squared angles from the stance, summed. Joints that swing a leg count only by `stride_share`."""
        weights = np.where(_swings_a_leg(self.joint_layout.robot_models[0]), stride_share, 1).astype(np.float32)
        return -((step.after.players.joint_angles - self.joint_layout.table("stance")) ** 2) @ weights

    def _phase(self, world: World, ago: float = 0.0) -> Feature:
        seconds = world.steps[None].astype(jnp.float32) * self.dt - ago
        return deployment.gait_phase(seconds / self.settings.gait_period)

    def _swings(self, world: World, ago: float = 0.0) -> Float[Array, "1 2"]:
        return deployment.swings(self._phase(world, ago).values[:, 0])

    def _errors(self, now: Moment) -> tuple[PerPlayer, PerPlayer]:
        """The errors of the root's velocity in the heading frame, and of its angular velocity about the vertical."""
        players = now.players
        command = now.world.memory.command
        velocity = frames.to_heading(players.heading, players.velocity[:, :2])
        turning = frames.rotate(players.orientation, players.spin)[:, 2]
        return frames.length(velocity - command[:, :2]), jnp.abs(turning - command[:, 2])


def _left_and_right(robot: RobotModel) -> np.ndarray:
    """Returns the indices of the left foot and of the right one."""
    if len(robot.feet) != 2:
        raise DohyoError(
            f"The rewards foot_contacts and foot_heights are for two feet, and the robot has {len(robot.feet)}."
            " Set their weights to 0, or name two in task.robot.feet."
        )
    places = robot.posed(robot.rest).geom_xpos
    return np.argsort([-places[robot.sole(foot), 1].mean() for foot in robot.feet])


def _swings_a_leg(robot: RobotModel) -> np.ndarray:
    """Returns a mask of the joints that have a foot below them, and whose axes point sideways in the stance."""
    model = robot.model
    moved = model.actuator_trnid[:, 0]
    subtrees = [geoms_of(model, mujoco.mjtObj.mjOBJ_XBODY, body) for body in model.jnt_bodyid[moved]]
    is_sideways = np.abs(robot.posed(robot.rest).xaxis[moved, 1]) > np.sqrt(0.5)
    return np.asarray(is_sideways & (subtrees & robot.soles).any(axis=1))


def _lifts(robot: RobotModel) -> Float[np.ndarray, "2 joints"]:
    """Returns the radians per metre by which the joints raise the left foot and the right from the stance, level."""
    model = robot.model
    data = robot.posed(robot.rest)
    mujoco.mj_comPos(model, data)
    is_used = _swings_a_leg(robot) & (np.array([joint.gain for joint in robot.joints]) > 0)
    rows = []
    for foot in _left_and_right(robot):
        jacobian = np.zeros((6, model.nv))
        mujoco.mj_jacGeom(model, data, jacobian[:3], jacobian[3:], np.flatnonzero(robot.sole(robot.feet[foot]))[0])
        moves = jacobian[:, robot.speed_columns] * is_used
        # A nearly straight leg can hardly raise its foot, and the damping keeps its angles small.
        rows.append(np.linalg.solve(moves.T @ moves + _DAMPING**2 * np.eye(len(is_used)), moves[2]))
    return np.array(rows)
