"""One humanoid that follows a reference motion, as in DeepMimic (Peng et al., 2018)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import PositiveFloat

from arena.mdp.endings import Ending
from arena.mdp.protocol import DIFFERENCE
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations import observations
from arena.observations.observations import PER_RADIAN_PER_SECOND, Feature, per_joint, vector
from arena.tasks.imitation.imitation import Imitation, ImitationSettings
from arena.utils import frames
from arena.utils.settings import Names

_AHEAD = (1, 2, 3)
_TURN_WEIGHT = 0.1  # the weight of a squared radian, relative to a squared metre


class DeepMimicSettings(ImitationSettings):
    name: str = "deepmimic"
    rewards: dict[str, float] = {
        "joint_angles": 0.5,
        "joint_speeds": 0.1,
        "root_pose": 0.15,
        "root_velocity": 0.1,
        "key_points": 0.15,
    }
    endings: Names = ("stumble", "stray", "clip_end", "time_limit")
    stray_distance: PositiveFloat = 1.0
    """The ending `stray` applies when any part of the body is this many metres from its place in the reference."""


class Difference(NamedTuple):
    """The reference minus the simulation. Rotations are in the root's frame, and other vectors in the world frame."""

    position: Float[Array, "1 3"]
    turn: Float[Array, "1 3"]
    angles: Float[Array, "1 joints"]
    velocity: Float[Array, "1 3"]
    spin: Float[Array, "1 3"]
    speeds: Float[Array, "1 joints"]
    from_root: Float[Array, "1 parts 3"]


class DeepMimic(Imitation[DeepMimicSettings]):
    """Each of its reward terms is exp(-k * a sum of squared errors), where `k` is a parameter."""

    Settings = DeepMimicSettings
    imitates = "reference"

    def difference(self, now: Moment) -> Difference:
        qpos, qvel, from_root, _ = self.reference(now.world)
        own = now.players
        return Difference(
            position=qpos[:, :3] - own.position,
            turn=frames.turn_between(own.orientation, qpos[:, 3:7]),
            angles=qpos[:, 7:] - own.joint_angles,
            velocity=qvel[:, :3] - own.velocity,
            spin=qvel[:, 3:6] - own.spin,
            speeds=qvel[:, 6:] - own.joint_speeds,
            from_root=from_root - self.pose(now).from_root,
        )

    def neutral_targets(self, world: World) -> Float[Array, "1 joints"]:
        """Returns the reference's next pose, so that a policy only has to learn a correction to it."""
        return jnp.where(self.joint_layout.table("gain") > 0, self.reference(world, ahead=(1,)).qpos[:, 7:], 0.0)

    def ghost(self, world: World) -> Float[Array, " nq"]:
        return self.physics_at(*self.reference(world)[:2]).qpos

    def features(self, now: Moment) -> list[observations.Feature]:
        return [*super().features(now), *self._differences(now), *self._previews(now)]

    def metrics(self, now: Moment) -> dict[str, Array]:
        return {"tracking_error": frames.length(self.difference(now).from_root).mean()}

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"success_rate": ~self.has_failed(now)}

    def ending_stray(self, now: Moment) -> Ending:
        """Ends the episode when any part of the body is too far from its place in the reference."""
        gap = self.difference(now)
        distances = frames.length(gap.position[:, None] + gap.from_root)
        return Ending(terminated=distances.max() > self.settings.stray_distance)

    def reward_joint_angles(self, step: Step, *, k: PositiveFloat = 0.25) -> PerPlayer:
        return jnp.exp(-k * _squares(self.difference(step.after).angles))

    def reward_joint_speeds(self, step: Step, *, k: PositiveFloat = 0.01) -> PerPlayer:
        return jnp.exp(-k * _squares(self.difference(step.after).speeds))

    def reward_root_pose(self, step: Step, *, k: PositiveFloat = 5.0) -> PerPlayer:
        gap = self.difference(step.after)
        return jnp.exp(-k * (_squares(gap.position) + _TURN_WEIGHT * _squares(gap.turn)))

    def reward_root_velocity(self, step: Step, *, k: PositiveFloat = 1.0) -> PerPlayer:
        gap = self.difference(step.after)
        return jnp.exp(-k * (_squares(gap.velocity) + _TURN_WEIGHT * _squares(gap.spin)))

    def reward_key_points(self, step: Step, *, k: PositiveFloat = 10.0) -> PerPlayer:
        return jnp.exp(-k * _squares(self.skeleton.at_key_parts(self.difference(step.after).from_root)))

    def _differences(self, now: Moment) -> list[Feature]:
        gap = self.difference(now)
        facing = now.players.heading
        axes = self.joint_layout.joints
        keys = zip(self.skeleton.KEY_PARTS, jnp.unstack(self.skeleton.at_key_parts(gap.from_root), axis=1), strict=True)
        vectors = {"position": gap.position, "velocity": gap.velocity, **dict(keys)}
        return [
            *(vector(DIFFERENCE + name, frames.to_heading(facing, each)) for name, each in vectors.items()),
            vector(f"{DIFFERENCE}turn", gap.turn, axial=True),
            vector(f"{DIFFERENCE}spin", gap.spin * PER_RADIAN_PER_SECOND, axial=True),
            per_joint(f"{DIFFERENCE}angle", axes, gap.angles),
            per_joint(f"{DIFFERENCE}speed", axes, gap.speeds * PER_RADIAN_PER_SECOND),
        ]

    def _previews(self, now: Moment) -> list[Feature]:
        """Describes how the reference will move from its present pose over the next few steps."""
        present, *coming = self.reference(now.world, (0, *_AHEAD)).qpos[:, None]
        features = []
        for steps, qpos in zip(_AHEAD, coming, strict=True):
            move = qpos - present
            name = f"ahead_{steps}."
            features += [
                vector(f"{name}position", frames.to_heading(now.players.heading, move[:, :3])),
                vector(f"{name}turn", frames.turn_between(present[:, 3:7], qpos[:, 3:7]), axial=True),
                per_joint(f"{name}angle", self.joint_layout.joints, move[:, 7:]),
            ]
        return features


def _squares(values: Float[Array, "1 ..."]) -> PerPlayer:
    return jnp.sum(values**2)[None]
