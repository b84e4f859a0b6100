"""The base of the tasks with a reference motion, and the task that only plays a motion back."""

import logging
from typing import Annotated, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jaxtyping import Array, Bool, Float

from arena.bodies.body import BODIES, HumanoidSpec, by_name
from arena.bodies.kinematics import Pose
from arena.bodies.robot_skeleton import skeleton_of
from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.settings import HumanoidSettings, Seconds
from arena.mdp.world import Moment, World
from arena.motion import sources
from arena.motion.library import ClipTime, Frames, Library
from arena.scene.players import Players
from arena.scene.scene import PhysicsSettings
from arena.utils.settings import Names

_POSE = 100  # This is folded into a random key. It is large enough to give another key than `split` does.
_log = logging.getLogger("dohyo")


class ImitationSettings(HumanoidSettings):
    body: Annotated[HumanoidSpec, pydantic.BeforeValidator(by_name)] = BODIES["agile"]
    physics: PhysicsSettings = PhysicsSettings(substeps=4, contact_time=0.017)
    motion: str = "generated:walk"
    """The reference motion: a clip or a data set, in any format that `dohyo motion` reads."""

    @pydantic.model_validator(mode="after")
    def _check_starts(self) -> "ImitationSettings":
        if self.bank or self.starts != HumanoidSettings().starts:
            raise ValueError("its episodes start from its motion, so it takes no bank and no other starts")
        return self

    @pydantic.model_validator(mode="after")
    def _suit_a_preset(self) -> "ImitationSettings":
        """A preset's servos would be unstable at the default rate, so they get the rate of other tasks."""
        usual = PhysicsSettings()
        if self.robot.preset and (self.physics.control_rate, self.physics.substeps) == (usual.control_rate, 4):
            _log.info("task.physics.substeps is raised from 4 to %d for the robot's preset.", usual.substeps)
            physics = self.physics.model_copy(update={"substeps": usual.substeps})
            object.__setattr__(self, "physics", physics)  # The settings are frozen, but they are still being built.
        return self


S = TypeVar("S", bound=ImitationSettings)


class Imitation(HumanoidTask[S]):
    """An episode starts in the pose and at the velocity of a clip. The task's memory is the clip time of that start."""

    def __init__(self, settings: S, engine: str = "auto", max_worlds: int = 1024) -> None:
        self.clips = [each.clip for each in sources.load(settings.motion, settings.body.lengths, robot=settings.robot)]
        self.skeleton = skeleton_of(settings.body, settings.robot)
        self.library = Library(self.clips, self.skeleton)
        super().__init__(settings, engine, max_worlds)

    def cue(self, world: World) -> ClipTime:
        """Returns the clip time that the episode has reached."""
        return world.memory.replace(seconds=world.memory.seconds + world.steps.astype(jnp.float32) * self.dt)

    def reference(self, world: World, ahead: tuple[int, ...] = (0,)) -> Frames:
        """Returns the reference motion, with one row for each number of steps `ahead` of the present."""
        cue = self.cue(world)
        return self.library.at(cue.clip, cue.seconds + jnp.array(ahead, jnp.float32) * self.dt)

    def first_cue(self, key: Array) -> ClipTime:
        return self.library.draw(key)

    def first_physics(self, key: Array, cue: ClipTime) -> Physics:
        qpos, qvel, _, lift = self.library.at(cue.clip, cue.seconds[None])
        return self.physics_at(qpos.at[:, 2].add(lift), qvel)

    def physics_at(self, qpos: Float[Array, "1 nq"], qvel: Float[Array, "1 nv"]) -> Physics:
        """Returns the world in which the body has the pose and the velocity of one frame of a clip."""
        qpos, qvel = self.skeleton.to_model(qpos, qvel)
        return Physics.at(self.scene, qpos[0], qvel[0])

    def remember(self, key: Array, cue: ClipTime, players: Players) -> ClipTime:
        """Returns the task's first memory. A task that has more to remember returns a subclass of `ClipTime`."""
        return cue

    def pose(self, now: Moment) -> Pose:
        return self.skeleton.pose(self.skeleton.from_model(now.world.physics.qpos[None]))

    def may_touch(self, world: World) -> Bool[Array, " parts"]:
        return self.library.may_touch(world.memory.clip)

    def has_failed(self, now: Moment) -> Bool[Array, ""]:
        return jnp.array([ending.terminated for ending in self.endings(now).values()]).any()

    def first_moment(self, key: Array) -> Moment:
        return self.moment_at(key, self.first_cue(jax.random.split(key, 3)[1]))

    def moment_at(self, key: Array, cue: ClipTime) -> Moment:
        """Returns the first moment of an episode that starts at that clip time."""
        key, cue_key, memory_key = jax.random.split(key, 3)
        physics = self.first_physics(jax.random.fold_in(cue_key, _POSE), cue)
        players = self.players(physics)
        action = jnp.zeros_like(players.joint_angles)
        memory = self.remember(memory_key, cue, players)
        return Moment(World(physics, jnp.zeros((), jnp.int32), action, memory, key), players)

    def ending_stumble(self, now: Moment) -> Ending:
        """Ends the episode when a part touches the floor that the clip doesn't allow to touch it."""
        # The contact sensors say only that a part other than a foot is down, so the lowest such part is assumed.
        is_foot = np.isin(self.skeleton.names, self.skeleton.feet)
        heights = jnp.where(is_foot, jnp.inf, self.skeleton.clearance(self.pose(now))[0])
        return Ending(terminated=now.players.fallen[0] & ~self.may_touch(now.world)[heights.argmin()])

    def ending_clip_end(self, now: Moment) -> Ending:
        """Truncates the episode at the end of a clip that doesn't loop."""
        return Ending(truncated=self.library.is_over(self.cue(now.world)))


class ViewMotionSettings(ImitationSettings):
    name: str = "view_motion"
    seconds: Seconds = 20.0
    endings: Names = ("clip_end", "time_limit")


class ViewMotion(Imitation[ViewMotionSettings]):
    """Plays clips from their start. There is no physics, and actions have no effect."""

    Settings = ViewMotionSettings

    def first_cue(self, key: Array) -> ClipTime:
        return self.library.draw(key).replace(seconds=jnp.zeros((), jnp.float32))

    def simulate(self, world: World, action: Float[Array, "players joints"]) -> Physics:
        coming = self.reference(world, ahead=(1,))
        return self.physics_at(coming.qpos, coming.qvel)
