"""One humanoid that lies on the floor, and has to stand up and stay up."""

import functools
import logging
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from arena.engines import Physics
from arena.mdp.body_states import body_states, shifted
from arena.mdp.endings import Ending
from arena.mdp.falls import Falls
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.rewards import posture, root_height
from arena.mdp.settings import HumanoidSettings, Seconds
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.scene.players import Players
from arena.scene.scene import PhysicsSettings
from arena.utils import frames
from arena.utils.settings import Names

_TALL = 0.9  # of the head's height in the stance
_UPRIGHT = np.cos(np.radians(30))

_log = logging.getLogger("dohyo")


class GetUpSettings(HumanoidSettings):
    name: str = "getup"
    physics: PhysicsSettings = PhysicsSettings(max_contacts=16)  # A body that lies has more contacts than its feet.
    seconds: Seconds = 7.0
    rewards: dict[str, float] = {
        "root_height": 1.0,
        "head_height": 1.0,
        "face_down": 1.0,
        "standing": 0.5,
        "composure": 1.0,
        "smoothness": 0.1,
    }
    starts: dict[str, NonNegativeFloat] = {"fallen": 1.0}
    endings: Names = ("stood", "time_limit")
    rise_seconds: PositiveFloat = 5.0
    """The time within which the body must stand for an episode to succeed, in seconds."""
    stay_seconds: PositiveFloat = 2.0
    """The time for which it must then stay standing, in seconds."""
    falls: PositiveInt = 512
    """The number of fallen poses, which are simulated when the task is built."""
    held_out: bool | None = None
    """Whether the poses come from other falls than training's. By default they do in evaluations, and only there.

    Such an evaluation also leaves out the start `falling`, if the task has the start `fallen`.
    """

    def for_evaluation(self) -> Self:
        if self.held_out is False:
            return self
        has_both = self.starts.get("fallen") and self.starts.get("falling")
        starts = self.starts | {"falling": 0.0} if has_both else self.starts
        return self.model_copy(update={"held_out": True, "starts": starts})


class Progress(NamedTuple):
    head_height: Float[Array, "*worlds 1"]
    """The height of the head, as a share of its height in the stance."""
    standing_steps: Int[Array, "*worlds"]
    """The number of steps for which the body has been standing without a break."""
    succeeded: Bool[Array, "*worlds"]


class GetUp(HumanoidTask[GetUpSettings, Progress]):
    Settings = GetUpSettings

    def __init__(self, settings: GetUpSettings, engine: str = "auto", max_worlds: int = 1024) -> None:
        if settings.seconds < (needed := settings.rise_seconds + settings.stay_seconds):
            message = "An episode of %g s cuts short the %g s of rise_seconds and stay_seconds. Raise task.seconds."
            _log.warning(message, settings.seconds, needed)
        super().__init__(settings, engine, max_worlds)

    def start_fallen(self, key: Array) -> Physics:
        """Starts the body lying at rest, as a random fall left it."""
        return self._at_one_of(self._falls.fallen, key)

    def start_falling(self, key: Array) -> Physics:
        """Starts the body without velocity, in a pose on its way down from the stance."""
        return self._at_one_of(self._falls.falling, key)

    def first_memory(self, key: Array, players: Players) -> Progress:
        return Progress(jnp.zeros(1), jnp.zeros((), jnp.int32), jnp.zeros((), bool))

    def derive(self, world: World[Progress]) -> World[Progress]:
        head, stance_height = self._head
        model = self.scene.model
        state = body_states(model, np.array([head]), world.physics.qpos, world.physics.qvel)
        centre = shifted(state, model.body_ipos[[head]]).position
        return world.replace(memory=world.memory._replace(head_height=centre[:, 2] / stance_height))

    def next_memory(self, key: Array, now: Moment[Progress]) -> Progress:
        steps = self._standing_steps(now)
        is_in_time = now.world.steps - steps < round(self.settings.rise_seconds / self.dt)
        succeeded = now.memory.succeeded | (is_in_time & self._has_stayed_up(now))
        return now.memory._replace(standing_steps=steps, succeeded=succeeded)

    def summary(self, now: Moment[Progress]) -> dict[str, Array]:
        seconds_down = (now.world.steps - now.memory.standing_steps).astype(jnp.float32) * self.dt
        return {"success_rate": now.memory.succeeded, "seconds_to_stand": seconds_down}

    def ending_stood(self, now: Moment[Progress]) -> Ending:
        """Truncates the episode once the body has stood for `stay_seconds`."""
        return Ending(truncated=self._has_stayed_up(now))

    def reward_head_height(self, step: Step) -> PerPlayer:
        """The head's height as a share of its height in the stance, up to 1, times `root_height`.

        Without that factor, a body learns to sit up and stay there.
        """
        return jnp.minimum(step.after.memory.head_height, 1.0) * root_height(self, step)

    def reward_face_down(self, step: Step) -> PerPlayer:
        """0 when the root faces the floor, falling to -1 when it faces the sky. It fades as the root rises."""
        skyward = frames.up_in_body(step.after.players.orientation)[:, 0]
        return (1 + skyward) / 2 * (root_height(self, step) - 1)

    def reward_standing(self, step: Step) -> PerPlayer:
        """1 while the body stands, and otherwise 0."""
        return self._is_standing(step.after).astype(jnp.float32)

    def reward_composure(self, step: Step) -> PerPlayer:
        """While the body stands, 1 if it is still and in its stance, falling toward 0 as it moves or leaves that."""
        speed = frames.length(step.after.players.velocity)
        return self.reward_standing(step) * jnp.exp(4 * posture(self, step) - speed)

    def _is_standing(self, now: Moment[Progress]) -> Bool[Array, " players"]:
        players = now.players
        is_on_its_feet = players.feet_down.any(axis=1) & ~players.fallen
        return is_on_its_feet & (players.uprightness > _UPRIGHT) & (now.memory.head_height > _TALL)

    def _standing_steps(self, now: Moment[Progress]) -> Int[Array, ""]:
        """The memory's count, with the step that led to this moment."""
        return jnp.where(self._is_standing(now)[0], now.memory.standing_steps + 1, 0)

    def _has_stayed_up(self, now: Moment[Progress]) -> Bool[Array, ""]:
        return self._standing_steps(now) > round(self.settings.stay_seconds / self.dt)

    def _at_one_of(self, poses: np.ndarray, key: Array) -> Physics:
        row_key, yaw_key = jax.random.split(key)
        qpos = jnp.asarray(poses)[jax.random.randint(row_key, (), 0, len(poses))]
        turn = frames.from_yaw(2 * jnp.pi * jax.random.uniform(yaw_key))
        qpos = qpos.at[3:7].set(frames.compose(turn, qpos[3:7]))
        return Physics.at(self.scene, qpos, jnp.zeros(self.scene.model.nv, jnp.float32))

    @functools.cached_property
    def _falls(self) -> Falls:
        return Falls.simulate(self.scene, self.settings.falls, seed=int(bool(self.settings.held_out)))

    @functools.cached_property
    def _head(self) -> tuple[int, float]:
        """The id of the body whose centre of mass is highest in the stance, and that height in metres."""
        robot = self.joint_layout.robot_models[0]
        heights = robot.height + robot.posed(robot.rest).xipos[:, 2]
        head = 1 + int(heights[1:].argmax())  # Body 0 is the world.
        return head, float(heights[head])
