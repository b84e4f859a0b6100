"""The task of a skill prior: a body performs whichever clip it is told to, turns as told, and gets up if it is down.

The actor is shown no reference, but only the command and the beat. So it needs no clips once it is trained.
"""

from typing import Annotated, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, PositiveFloat

from arena.bodies.robot_skeleton import skeleton_of
from arena.engines import Physics
from arena.mdp import commands
from arena.mdp.endings import Ending
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import DIFFERENCE, TEACHER, State
from arena.mdp.settings import Seconds
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.motion import sources
from arena.motion.generated import BOXING
from arena.observations import beat
from arena.observations.observations import Feature, per_joint, scalar, vector
from arena.observations.settings import ObservationSettings
from arena.scene.players import Players
from arena.tasks.imitation.imitation import ImitationSettings
from arena.tasks.imitation.lying import lying_poses
from arena.tasks.imitation.repertoire import MAX_SKILLS, Motion, Repertoire
from arena.utils import frames, trees
from arena.utils.settings import Names, Share

_SMOOTHING = 0.2  # seconds over which the errors in velocity and turning are averaged, since each step jolts the root
_UP = 0.7  # A body is up if its root has this share of its usual height, and the cosine of its tilt is as large.
_SLACK = 0.25  # Where a skill itself leans further, the cosine of the body's tilt may be this much below the skill's.
_TAKING_UP = 0.6  # seconds that a body has to take up a new skill
_LATEST_START = 60.0  # seconds on the beat, within which its periods meet in all their phases
_TURNS = (0.0, 1.0, -1.0)  # in the order of the table's rows


class SkillsSettings(ImitationSettings):
    name: str = "skills"
    motion: str = BOXING
    """The clips, each of which is a skill. Those that begin on the floor give the poses to get up from."""
    other_skills: Annotated[Names, Field(max_length=MAX_SKILLS)] = ()
    """Skills that are commanded too, but earn nothing. They let a trained prior play where its clips are missing."""
    rewards: dict[str, float] = {
        "root_velocity": 0.5,
        "key_points": 0.3,
        "turn": 0.3,
        "root_pose": 0.1,
        "joint_angles": 0.05,
        "heights": 2.0,
        "rise": 0.4,
    }
    endings: Names = ("stumble", "off_clip", "recovery_time", "time_limit")
    observations: ObservationSettings = ObservationSettings(critic=("actor", "difference", "teacher", "recovering"))
    skill_seconds: tuple[PositiveFloat, PositiveFloat] = (0.2, 5.0)
    """The shortest and the longest time for which a command is held, in seconds. The draw is log-uniform."""
    turn_rate: PositiveFloat = 1.5
    """The rate that a command to turn adds to the skill's own, in rad/s."""
    recovery_share: Share = 0.25
    """The share of worlds whose episodes begin on the floor. A fall doesn't end those."""
    recovery_seconds: Seconds = 5.0
    """The length of an episode that begins on the floor, in seconds."""

    def for_evaluation(self) -> Self:
        """Leaves out the ending `off_clip`, which would count as a success an episode that it cut short."""
        return self.model_copy(update={"endings": tuple(name for name in self.endings if name != "off_clip")})


class Practice(NamedTuple):
    command: Int[Array, "*worlds"]
    """The row of the task's table of commands."""
    seconds_left: Float[Array, "*worlds"]
    seconds_held: Float[Array, "*worlds"]
    began: Float[Array, "*worlds"]
    """The time on the beat at which the episode began, in seconds."""
    motion: Motion
    lag: Float[Array, "*worlds 3"]
    """The recent error in the forward speed, the speed to the left and the rate of turning."""
    recovering: Bool[Array, "*worlds"]


class Skills(HumanoidTask[SkillsSettings, Practice]):
    """Each reward for following the skill is exp(-k * the length of an error), and is 0 while the body is down."""

    Settings = SkillsSettings
    adapts_starts = True

    def __init__(self, settings: SkillsSettings, engine: str = "auto", max_worlds: int = 1024) -> None:
        self.clips = [each.clip for each in sources.load(settings.motion, settings.body.lengths, robot=settings.robot)]
        self.skeleton = skeleton_of(settings.body, settings.robot)
        self.repertoire = Repertoire(self.clips, self.skeleton)
        self.names = tuple(dict.fromkeys(self.repertoire.names + settings.other_skills))
        self.table = commands.skills(self.names)
        self._lying = lying_poses(self.skeleton, self.repertoire.get_ups)
        super().__init__(settings, engine, max_worlds)

    def first_moment(self, key: Array) -> Moment[Practice]:
        key, lot_key, start_key = jax.random.split(key, 3)
        return self._start(key, start_key, jax.random.bernoulli(lot_key, self.settings.recovery_share))

    def restart(self, key: Array, ended: State) -> State:
        """A world keeps its kind of start. Otherwise the long episodes on the floor would crowd out the short ones."""
        world_key, start_key = jax.random.split(key)
        return self.first_state(key, self._start(world_key, start_key, ended.world.memory.recovering))

    def derive(self, world: World[Practice]) -> World[Practice]:
        memory = world.memory
        motion = self._motion(self.players(world.physics))
        asked = self.settings.turn_rate * jnp.asarray(self.table.values)[memory.command, -1]
        wanted = self._wanted(world)
        error = jnp.hstack([(wanted.velocity - motion.velocity)[:2], wanted.turn + asked - motion.turn])
        lag = memory.lag + min(1.0, self.dt / _SMOOTHING) * (error - memory.lag)
        return world.replace(memory=memory._replace(motion=motion, lag=lag))

    def next_memory(self, key: Array, now: Moment[Practice]) -> Practice:
        memory = now.memory
        left = memory.seconds_left - self.dt
        held = jnp.where(left <= 0, 0.0, memory.seconds_held + self.dt)
        command, left = trees.select(left <= 0, self._draw_command(key), (memory.command, left))
        return memory._replace(command=command, seconds_left=left, seconds_held=held)

    def holding(self, state: State, command: Int[Array, ""] | int) -> State:
        """Returns the state with that row of `table` as its command, which is then held for good."""
        memory = state.world.memory._replace(command=jnp.asarray(command, jnp.int32), seconds_left=jnp.float32(jnp.inf))
        world = state.world.replace(memory=memory)
        return state.replace(world=world, obs=self.observer.observe(self._moment(world)))

    def is_up(self, now: Moment[Practice]) -> Bool[Array, ""]:
        return _stands(now.players, _UP * self.repertoire.height, _UP)

    def difference(self, now: Moment[Practice]) -> Motion:
        """Returns the skill's frame minus the body's own motion."""
        return jax.tree.map(jnp.subtract, self._wanted(now.world), now.memory.motion)

    def features(self, now: Moment[Practice]) -> list[Feature]:
        signs = dict(zip(self.table.columns, self.table.signs, strict=True))
        command = Feature(signs, jnp.asarray(self.table.values)[now.memory.command][None])
        phases = beat.features(self._time(now.world)[None], sorted(set(self.repertoire.periods)))
        return [*super().features(now), *phases, command]

    def optional_features(self, now: Moment[Practice]) -> list[Feature]:
        gap = self.difference(now)
        points = zip(self.skeleton.KEY_PARTS, gap.key_points.reshape(-1, 1, 3), strict=True)
        return [
            *super().optional_features(now),
            *(vector(DIFFERENCE + name, each) for name, each in points),
            vector(f"{DIFFERENCE}velocity", now.memory.lag[None, :2]),
            Feature({f"{DIFFERENCE}turn": -1.0}, now.memory.lag[None, 2:]),
            per_joint(TEACHER.rstrip("."), self.joint_layout.joints, self._suggestion(now)),
            scalar(f"{TEACHER}valid", self._is_performing(now)[None].astype(jnp.float32)),
            scalar(f"{TEACHER}strict", self._is_kicking(now)[None].astype(jnp.float32)),
            scalar("recovering", now.memory.recovering[None].astype(jnp.float32)),
        ]

    def metrics(self, now: Moment[Practice]) -> dict[str, Array]:
        return {"up": self.is_up(now).astype(jnp.float32)}

    def summary(self, now: Moment[Practice]) -> dict[str, Array]:
        """An episode succeeds if the body is up at its end."""
        return {"success_rate": self.is_up(now)}

    def ending_stumble(self, now: Moment[Practice]) -> Ending:
        """Ends an episode that began on the feet, when any other part touches the floor."""
        return Ending(terminated=now.players.fallen[0] & ~now.memory.recovering)

    def ending_off_clip(self, now: Moment[Practice], *, metres: PositiveFloat = 0.3) -> Ending:
        """Ends an episode during a kick, if a foot is this much lower than the clip's or the body is down.

        Leaving out a kick is then as costly as falling over it. Otherwise a policy learns to keep both feet down.
        """
        is_off = (self.repertoire.is_foot & (self._too_low(now) > metres)).any() | ~self._is_up_enough(now)
        is_due = self._should_kick(now) & (now.memory.seconds_held >= _TAKING_UP)
        return Ending(terminated=is_due & is_off)

    def ending_recovery_time(self, now: Moment[Practice]) -> Ending:
        """Truncates an episode that began on the floor."""
        is_late = now.world.steps >= round(self.settings.recovery_seconds / self.dt)
        return Ending(truncated=now.memory.recovering & is_late)

    def reward_joint_angles(self, step: Step[Practice], *, k: PositiveFloat = 1.0) -> PerPlayer:
        return self._closeness(step, k * self.difference(step.after).angles)

    def reward_key_points(self, step: Step[Practice], *, k: PositiveFloat = 3.5) -> PerPlayer:
        return self._closeness(step, k * self.difference(step.after).key_points)

    def reward_heights(self, step: Step[Practice]) -> PerPlayer:
        """During a kick, minus the largest error in the height of the head, a hand or a foot, in metres.

        The other terms level off at large errors. With those alone, a kick pays too little to be worth a fall.
        """
        errors = jnp.abs(self._too_low(step.after))
        return jnp.where(self._is_kicking(step.after), -errors.max(), 0.0)[None]

    def reward_root_velocity(self, step: Step[Practice], *, k: PositiveFloat = 1.0) -> PerPlayer:
        return self._closeness(step, k * step.after.memory.lag[:2])

    def reward_root_pose(self, step: Step[Practice], *, k: PositiveFloat = 4.0) -> PerPlayer:
        return self._closeness(step, k * self.difference(step.after).root)

    def reward_turn(self, step: Step[Practice], *, k: PositiveFloat = 0.7) -> PerPlayer:
        return self._closeness(step, k * step.after.memory.lag[2:])

    def reward_rise(self, step: Step[Practice]) -> PerPlayer:
        """Grows with the root's height and its uprightness, to 1 when the body is up.

        Near the floor it is less on the back than on the belly, from which getting up is easier.
        """
        own = step.after.players
        height = jnp.minimum(own.position[:, 2] / (_UP * self.repertoire.height), 1.0)
        on_its_back = (1 - height) * (1 + frames.up_in_body(own.orientation)[:, 0]) / 2
        return jnp.where(self._is_up_enough(step.after), 1.0, height * (2 + own.uprightness) / 3 - on_its_back / 2)

    def _closeness(self, step: Step[Practice], error: Float[Array, " entries"]) -> PerPlayer:
        return jnp.where(self._is_performing(step.after), jnp.exp(-frames.length(error)), 0.0)[None]

    def _too_low(self, now: Moment[Practice]) -> Float[Array, " key_parts"]:
        """How much nearer to the floor each key part is than in the clip, in metres."""
        gap = self.difference(now)
        return gap.root[0] + gap.key_points.reshape(-1, 3)[:, 2]

    def _is_up_enough(self, now: Moment[Practice]) -> Bool[Array, ""]:
        """Like `is_up`, but where the skill itself crouches or leans, the body may too."""
        height, _, _, uprightness = self._wanted(now.world).root
        least_height = _UP * jnp.minimum(self.repertoire.height, height)
        return _stands(now.players, least_height, jnp.minimum(_UP, uprightness - _SLACK))

    def _is_performing(self, now: Moment[Practice]) -> Bool[Array, ""]:
        """Whether the body is up, and there is a clip to compare it with."""
        return self._is_up_enough(now) & self._has_clip(now)

    def _should_kick(self, now: Moment[Practice]) -> Bool[Array, ""]:
        """Whether the skill is a kick. Episodes that begin on the floor are exempt, lest it pay to stay down."""
        is_kick = jnp.asarray(self.repertoire.is_kick)[self._row(now.memory.command) // 2]
        return is_kick & self._has_clip(now) & ~now.memory.recovering

    def _is_kicking(self, now: Moment[Practice]) -> Bool[Array, ""]:
        return self._should_kick(now) & self._is_up_enough(now)

    def _has_clip(self, now: Moment[Practice]) -> Bool[Array, ""]:
        return now.memory.command < 2 * len(_TURNS) * len(self.repertoire.names)

    def _time(self, world: World[Practice]) -> Float[Array, ""]:
        return world.memory.began + world.steps.astype(jnp.float32) * self.dt

    def _wanted(self, world: World[Practice], steps_ahead: int = 0) -> Motion:
        return self.repertoire.motion(self._row(world.memory.command), self._time(world) + steps_ahead * self.dt)

    def _suggestion(self, now: Moment[Practice]) -> Float[Array, "1 joints"]:
        """Returns an action that aims two steps ahead in the skill, since servos lag by one."""
        angles = self._wanted(now.world, steps_ahead=2).angles[None] - self.neutral_targets(now.world)
        return jnp.clip(angles / self.joint_layout.table("action_scale"), -1.0, 1.0)

    def _row(self, command: Int[Array, ""]) -> Int[Array, ""]:
        """The repertoire's row for a command. A skill without a clip borrows the first, for a pose to start in."""
        row = command // len(_TURNS)
        return jnp.where(row < 2 * len(self.repertoire.names), row, row % 2)

    def _draw_command(self, key: Array) -> tuple[Int[Array, ""], Float[Array, ""]]:
        """Draws a command, and the seconds for which it is held. Half of the commands don't turn."""
        weights = self.repertoire.weights
        weights = np.pad(weights, (0, len(self.names) - len(weights)), "mean")
        odds = np.outer(weights.repeat(2), [1.0 if turn else 2.0 for turn in _TURNS]).ravel()
        lot, share = jax.random.uniform(key, (2,))
        shortest, longest = self.settings.skill_seconds
        command = jnp.sum(lot >= np.cumsum(odds / odds.sum(), dtype=np.float32)[:-1], dtype=jnp.int32)
        return command, shortest * (longest / shortest) ** share

    def _motion(self, own: Players) -> Motion:
        qpos = jnp.hstack([own.position, own.orientation, own.joint_angles])
        qvel = jnp.hstack([own.velocity, own.spin, own.joint_speeds])
        return trees.take(Motion.of(self.skeleton, qpos, qvel), 0)

    def _start(self, key: Array, start_key: Array, recovering: Bool[Array, ""]) -> Moment[Practice]:
        """Starts at a random time in a random skill, or on the floor."""
        command_key, time_key, pose_key = jax.random.split(start_key, 3)
        command, seconds = self._draw_command(command_key)
        row = self._row(command)
        began = _LATEST_START * jax.random.uniform(time_key)
        qpos, qvel = self.repertoire.state(row, began)
        lying = jax.random.choice(pose_key, jnp.asarray(self._lying))
        qpos, qvel = trees.select(recovering, (lying, jnp.zeros_like(qvel)), (qpos, qvel))
        qpos, qvel = self.skeleton.to_model(qpos[None], qvel[None])
        physics = Physics.at(self.scene, qpos[0], qvel[0])
        players = self.players(physics)
        motion = self.repertoire.motion(row, began)
        memory = Practice(
            command, seconds, jnp.float32(_TAKING_UP), began, motion, jnp.zeros(3, jnp.float32), recovering
        )
        world = World(physics, jnp.zeros((), jnp.int32), jnp.zeros_like(players.joint_angles), memory, key)
        return Moment(world, players)


def _stands(own: Players, height: Array | float, uprightness: Array | float) -> Bool[Array, ""]:
    """Whether only the feet touch the floor, and the root is higher and more upright than these."""
    return (~own.fallen & (own.position[:, 2] > height) & (own.uprightness > uprightness))[0]
