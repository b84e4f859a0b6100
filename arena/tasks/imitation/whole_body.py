"""Whole-body tracking for a real robot, with observations, rewards and endings like BeyondMimic's."""

import functools
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import NonNegativeFloat, PositiveFloat

from arena.bodies.kinematics import Pose
from arena.bodies.robot_skeleton import RobotSkeleton
from arena.engines import Physics
from arena.mdp.body_states import body_states
from arena.mdp.endings import Ending
from arena.mdp.protocol import State
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.motion.library import ClipTime
from arena.observations import deployment
from arena.observations.observations import Feature
from arena.observations.settings import ObservationSettings
from arena.scene.players import Players
from arena.scene.scene import PhysicsSettings
from arena.tasks.imitation.imitation import Imitation, ImitationSettings
from arena.utils import frames, trees
from arena.utils.errors import unknown
from arena.utils.settings import Names, Share

_RUN_UP = (0.3, 1.5)  # the least and the most seconds before a failure at which the next episode starts
_CLEARANCE = 0.001  # metres between a starting pose and the floor


class TrackSettings(ImitationSettings):
    name: str = "track"
    physics: PhysicsSettings = PhysicsSettings(control_rate=50, substeps=4)
    observations: ObservationSettings = ObservationSettings(
        critic=("clean", "clean.motion_anchor_pos_b", "clean.base_lin_vel", "clean.projected_gravity"),
        noise={"motion_anchor_ori_b": 0.03, "base_ang_vel": 0.12, "joint_pos": 0.006, "joint_vel": 0.3},
    )
    pose_noise: NonNegativeFloat = 0.05
    """The largest random offset of each joint and of the root's rotation at the start of an episode, in radians."""
    rewards: dict[str, float] = {
        "anchor_position": 0.5,
        "anchor_orientation": 0.5,
        "body_positions": 1.0,
        "body_orientations": 1.0,
        "body_velocities": 1.0,
        "body_spins": 1.0,
        "smoothness": 10.0,
        "joint_limits": 10.0,
    }
    endings: Names = ("stumble", "off_track", "clip_end", "time_limit")
    anchor: str = ""
    """The body whose pose in the world is tracked. By default it is the robot preset's, or else the root."""
    bodies: Names = ()
    """The bodies whose poses are tracked relative to the anchor. By default they are the preset's, or else all."""
    height_tolerance: PositiveFloat = 0.25
    """The ending `off_track` applies when the height of the anchor, a hand or a foot is this many metres off."""
    tilt_tolerance: PositiveFloat = 0.8
    """The ending `off_track` also applies when the cosine of the anchor's tilt is this far off."""
    retry_share: Share = 0.5
    """The share of failed episodes after which the next one starts shortly before the time of the failure."""
    full_episodes: bool | None = None
    """Whether episodes run from a clip's first frame to its last, however long. By default only evaluations do."""

    def for_evaluation(self) -> Self:
        return self.model_copy(update={"full_episodes": self.full_episodes is not False})


class Poses(NamedTuple):
    """The same bodies of the player and of the reference, each as one row."""

    own: Pose
    reference: Pose


class Progress(ClipTime):
    poses: Poses | None
    """The tracked bodies at present."""


class Track(Imitation[TrackSettings]):
    Settings = TrackSettings
    imitates = "reference"
    adapts_starts = True

    def __init__(self, settings: TrackSettings, engine: str = "auto", max_worlds: int = 1024) -> None:
        super().__init__(settings, engine, max_worlds)
        if settings.full_episodes:
            lengths = [math.ceil(clip.seconds / self.dt) for clip in self.clips if not clip.loop]
            self.max_steps = max([self.max_steps, *lengths])

    @property
    def anchor(self) -> str:
        named = self.joint_layout.robot_models[0].body_names
        return self.settings.anchor or (named.anchor if named else self.skeleton.names[0])

    @property
    def bodies(self) -> tuple[str, ...]:
        """The tracked bodies. The root is the first, and the anchor, the feet and the hands are among them."""
        named = self.joint_layout.robot_models[0].body_names
        chosen = self.settings.bodies or (named.tracked if named else self.skeleton.names)
        for name in {*chosen, self.anchor} - set(self.skeleton.names):
            raise unknown("body in task.anchor or task.bodies:", name, self.skeleton.names)
        return tuple(dict.fromkeys([self.skeleton.names[0], *chosen, self.anchor, *self.extremities]))

    @property
    def extremities(self) -> tuple[str, ...]:
        """The feet and the hands."""
        named = self.joint_layout.robot_models[0].body_names
        key_parts = self.skeleton.at_key_parts(np.array([self.skeleton.names]))[0].tolist()
        hands = [name for label, name in zip(self.skeleton.KEY_PARTS, key_parts, strict=True) if label.endswith("hand")]
        return *self.skeleton.feet, *(named.hands if named else hands)

    @property
    def lead(self) -> Float[np.ndarray, " joints"]:
        """The seconds by which each servo's target must lead a motion, since it is held for a step and is damped."""
        lags = [joint.damping / joint.gain if joint.gain else 0.0 for joint in self.joint_layout.joints]
        return np.array(lags, np.float32) + np.float32(self.dt / 2)

    def poses(self, now: Moment, *names: str) -> Poses:
        """Returns the poses of those tracked bodies, or of all if none is named."""
        poses = now.world.memory.poses
        return trees.take(poses, (slice(None), np.array([*map(self.bodies.index, names)]))) if names else poses

    def remember(self, key: Array, cue: ClipTime, players: Players) -> Progress:
        return Progress(cue.clip, cue.seconds, None)

    def derive(self, world: World) -> World:
        cue = self.cue(world)
        own = body_states(self.scene.model, self._body_ids, world.physics.qpos, world.physics.qvel)
        reference = self.library.pose_at(self._clip_poses, cue.clip, cue.seconds[None])
        poses = Poses(Pose(own.position[None], own.orientation[None]), reference)
        return world.replace(memory=world.memory.replace(poses=poses))

    def first_cue(self, key: Array) -> ClipTime:
        cue = self.library.draw(key)
        return cue.replace(seconds=jnp.zeros_like(cue.seconds)) if self.settings.full_episodes else cue

    def first_physics(self, key: Array, cue: ClipTime) -> Physics:
        """Offsets the clip's pose at random."""
        qpos, qvel, _, lift = self.library.at(cue.clip, cue.seconds[None])
        offsets = self.settings.pose_noise * jax.random.uniform(key, (1, qpos.shape[1] - 4), minval=-1, maxval=1)
        turn = frames.direction(jnp.hstack([jnp.ones((1, 1)), offsets[:, :3] / 2]))
        angles = jnp.clip(qpos[:, 7:] + offsets[:, 3:], self.joint_layout.table("low"), self.joint_layout.table("high"))
        parts = qpos[:, :3].at[:, 2].add(lift), frames.compose(qpos[:, 3:7], turn), angles
        return self.physics_at(jnp.hstack(parts), qvel)

    def moment_at(self, key: Array, cue: ClipTime) -> Moment:
        """Raises the first pose, if its random offsets have put a foot into the floor."""
        now = super().moment_at(key, cue)
        now = now.replace(world=self.derive(now.world))
        feet = self.skeleton.feet
        heights = RobotSkeleton(self.joint_layout.robot_models[0]).clearance(self.poses(now, *feet).own, feet)
        lift = jnp.maximum(_CLEARANCE - heights.min(), 0.0)
        own, reference = self.poses(now)
        own = own._replace(positions=own.positions.at[..., 2].add(lift))
        memory = now.world.memory.replace(poses=Poses(own, reference))
        physics = now.world.physics.replace(qpos=now.world.physics.qpos.at[2].add(lift))
        return Moment(now.world.replace(physics=physics, memory=memory), self.players(physics))

    def restart(self, key: Array, ended: State) -> State:
        """After a failure, it may start shortly before that time, so that a clip's hard parts get more practice."""
        if self.settings.full_episodes:
            return self.reset(key)
        key, cue_key, retry_key = jax.random.split(key, 3)
        lot, share = jax.random.uniform(retry_key, (2,))
        failure = self.cue(ended.world)
        run_up = _RUN_UP[0] + share * (_RUN_UP[1] - _RUN_UP[0])
        retry = ClipTime(failure.clip, jnp.maximum(failure.seconds - run_up, 0.0))
        cue = trees.select(ended.terminated & (lot < self.settings.retry_share), retry, self.first_cue(cue_key))
        return self.first_state(key, self.moment_at(key, cue))

    def neutral_targets(self, world: World) -> Float[Array, "1 joints"]:
        """Returns targets that would make unloaded joints follow the reference, so a policy only learns corrections."""
        qpos, qvel, _, _ = self.reference(world)
        return jnp.where(self.joint_layout.table("gain") > 0, qpos[:, 7:] + self.lead[None] * qvel[:, 6:], 0.0)

    def ghost(self, world: World) -> Float[Array, " nq"]:
        return self.physics_at(*self.reference(world)[:2]).qpos

    def export_data(self) -> dict[str, Any]:
        """Adds what a bot needs to follow the clip. If there are several, an export holds none of them."""
        tracking = {"anchor": self.anchor, "bodies": self.bodies, "extremities": self.extremities}
        reference = self._tabulate() if len(self.clips) == 1 else None
        return super().export_data() | {"tracking": tracking | {"lead": self.lead.tolist(), "reference": reference}}

    def features(self, now: Moment) -> list[Feature]:
        qpos, qvel, _, _ = self.reference(now.world)
        joints = self.joint_layout.joints
        return [
            *deployment.motion_command(joints, qpos[:, 7:], qvel[:, 6:]),
            deployment.motion_anchor_ori_b(*self.poses(now, self.anchor)),
            deployment.base_ang_vel(now.players),
            *deployment.joint_readings(now.players, joints, self._last_action(now.world)),
        ]

    def optional_features(self, now: Moment) -> list[Feature]:
        return [
            *super().optional_features(now),
            deployment.motion_anchor_pos_b(*self.poses(now, self.anchor)),
            deployment.base_lin_vel(now.players),
            deployment.projected_gravity(now.players),
        ]

    def metrics(self, now: Moment) -> dict[str, Array]:
        own, reference = self.poses(now)
        return {
            "tracking_error": frames.length(reference.from_root - own.from_root).mean(),
            "root_error": frames.length(reference.positions[0, 0] - own.positions[0, 0]),
        }

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"success_rate": ~self.has_failed(now)}

    def ending_stumble(self, now: Moment) -> Ending:
        """Ends the episode when a part other than a foot touches the floor, unless the clip has such a contact too."""
        is_allowed = self.may_touch(now.world) & ~np.isin(self.skeleton.names, self.skeleton.feet)
        return Ending(terminated=now.players.fallen[0] & ~is_allowed.any())

    def ending_off_track(self, now: Moment) -> Ending:
        """Ends the episode when the anchor's tilt, or the height of the anchor, a hand or a foot, is too far off."""
        own, reference = self.poses(now, self.anchor, *self.extremities)
        heights = jnp.abs(reference.positions - own.positions)[..., 2]
        tilt = jnp.abs(frames.up_in_body(reference.orientations) - frames.up_in_body(own.orientations))[0, 0, 2]
        settings = self.settings
        return Ending(terminated=(heights.max() > settings.height_tolerance) | (tilt > settings.tilt_tolerance))

    def reward_anchor_position(self, step: Step, *, std: float = 0.3) -> PerPlayer:
        """A Gaussian of the anchor's distance from its place in the reference, in metres."""
        own, reference = self.poses(step.after, self.anchor)
        return _gaussian(reference.positions - own.positions, std)

    def reward_anchor_orientation(self, step: Step, *, std: float = 0.3) -> PerPlayer:
        """A Gaussian of the angle between the anchor and the reference's, in radians."""
        own, reference = self.poses(step.after, self.anchor)
        return _gaussian(frames.turn_between(own.orientations, reference.orientations), std)

    def reward_body_positions(self, step: Step, *, std: float = 0.12) -> PerPlayer:
        """A Gaussian of the bodies' distances from the reference, in metres, ignoring the anchor's x, y and heading."""
        own, reference = self._around_anchors(step.after)
        return _gaussian(reference.positions - own.positions, std)

    def reward_body_orientations(self, step: Step, *, std: float = 0.3) -> PerPlayer:
        """A Gaussian of the bodies' angles from the reference, in radians, ignoring the anchor's heading."""
        own, reference = self._around_anchors(step.after)
        return _gaussian(frames.turn_between(own.orientations, reference.orientations), std)

    def reward_body_velocities(self, step: Step, *, std: float = 0.7) -> PerPlayer:
        """A Gaussian of the errors of the bodies' mean velocities over the step, in m/s."""
        own, reference = (after.positions - before.positions for before, after in self._moves(step))
        return _gaussian((reference - own) / self.dt, std)

    def reward_body_spins(self, step: Step, *, std: float = 3.14) -> PerPlayer:
        """A Gaussian of the errors of the bodies' mean angular velocities over the step, in rad/s."""
        own, reference = (
            frames.rotate(before.orientations, frames.turn_between(before.orientations, after.orientations))
            for before, after in self._moves(step)
        )
        return _gaussian((reference - own) / self.dt, std)

    @property
    def _body_ids(self) -> np.ndarray:
        return np.array([self.scene.model.body(f"0/{name}").id for name in self.bodies])

    @functools.cached_property
    def _clip_poses(self) -> Pose:
        parts = [self.skeleton.names.index(name) for name in self.bodies]
        return Pose(*(values[:, parts].astype(np.float32) for values in self.skeleton.pose(self.library.qpos)))

    def _tabulate(self) -> dict[str, Any]:
        """The first clip at each control step. A loop is repeated for the length of an episode."""
        steps = self.max_steps if self.clips[0].loop else math.ceil(self.clips[0].seconds / self.dt)
        qpos, qvel, _, _ = self.library.at(jnp.int32(0), jnp.arange(steps + 1, dtype=jnp.float32) * self.dt)
        read = functools.partial(body_states, self.scene.model, self._body_ids)
        states = jax.jit(jax.vmap(read))(*self.skeleton.to_model(qpos, qvel))
        arrays = zip(deployment.REFERENCE, (qpos[:, 7:], qvel[:, 6:], *states), strict=True)
        return {name: np.asarray(values, float).round(5).tolist() for name, values in arrays}

    def _last_action(self, world: World) -> Float[Array, "1 joints"]:
        """The last servo targets as deployment code sees them: from the default pose, and zero before the first."""
        targets = self.servo_targets(world.replace(steps=world.steps - 1), world.action)
        action = (targets - self.joint_layout.table("neutral")) / self.joint_layout.table("action_scale")
        return jnp.where(world.steps > 0, action, 0.0)

    def _around_anchors(self, now: Moment) -> Poses:
        """The tracked bodies, moved and turned on the floor so that each anchor is over the origin and faces +X."""
        anchor = self.bodies.index(self.anchor)

        def centre(pose: Pose) -> Pose:
            upright = pose.orientations[:, [anchor]] * np.array([[[1, 0, 0, -1]]], np.float32)
            unturn = jnp.broadcast_to(frames.direction(upright), pose.orientations.shape)
            offsets = pose.positions - pose.positions[:, [anchor]] * np.array([[[1, 1, 0]]], np.float32)
            return Pose(frames.rotate(unturn, offsets), frames.compose(unturn, pose.orientations))

        return Poses(*map(centre, self.poses(now)))

    def _moves(self, step: Step) -> list[tuple[Pose, Pose]]:
        """The tracked bodies before and after the step, for the player and then for the reference."""
        return list(zip(self.poses(step.before), self.poses(step.after), strict=True))


def _gaussian(errors: Float[Array, "1 bodies 3"], std: float) -> PerPlayer:
    return jnp.exp(-jnp.sum(errors**2, axis=-1).mean(axis=1) / std**2)
