"""Two wrestlers in a ring that shrinks. The first to fall, or whose pelvis leaves the ring, loses."""

from typing import Annotated

import jax
import jax.numpy as jnp
import mujoco
import pydantic
from jaxtyping import Array, Bool, Float
from pydantic import PositiveFloat

from arena import frames, observations, trees
from arena.engines import Physics
from arena.errors import DohyoError
from arena.settings import Names
from arena.tasks.endings import ENDINGS, Ending
from arena.tasks.humanoid import HumanoidSettings, HumanoidTask
from arena.tasks.rewards import REWARDS, PerPlayer
from arena.tasks.starts import STARTS
from arena.world import Moment, Players, Step, World

_SWAP = slice(None, None, -1)
Gap = Annotated[float, pydantic.Field(ge=1.2)]  # any closer, and the stances' arms overlap


class SumoSettings(HumanoidSettings):
    name: str = "sumo"
    rewards: dict[str, float] = {
        "result": 30.0,
        "draw": 30.0,
        "push": 10.0,
        "alive": 0.3,
        "approach": 0.2,
        "facing": 0.3,
        "upright": 0.3,
        "posture": 0.5,
        "smoothness": 0.1,
        "grounded": 0.1,
    }
    starts: dict[str, pydantic.NonNegativeFloat] = {"face_off": 1.0}
    endings: Names = ("fall", "ring_out", "clock")
    ring_radius: PositiveFloat = 2.0
    final_radius: PositiveFloat = 0.3
    """The ring shrinks steadily to this radius as the clock runs out, so that a hug can't hold a draw."""
    start_gap: tuple[Gap, Gap] = (1.2, 1.6)
    """The least and the most metres between the wrestlers' pelvises at the start."""

    @pydantic.model_validator(mode="after")
    def _check_ring(self) -> "SumoSettings":
        if self.final_radius > self.ring_radius:
            raise ValueError(f"final_radius ({self.final_radius}) exceeds ring_radius ({self.ring_radius})")
        if max(self.start_gap) / 2 >= self.ring_radius:
            raise ValueError(f"start_gap {self.start_gap} doesn't fit in a ring_radius of {self.ring_radius}")
        return self


class Sumo(HumanoidTask[SumoSettings]):
    Settings = SumoSettings
    teams = (0, 1)

    def time_left(self, now: Moment) -> Float[Array, ""]:
        return 1.0 - now.world.steps.astype(jnp.float32) / self.max_steps

    def radius(self, now: Moment) -> Float[Array, ""]:
        first, last = self.settings.ring_radius, self.settings.final_radius
        return last + (first - last) * self.time_left(now)

    def target(self, now: Moment) -> Float[Array, "players 2"]:
        return now.players.xy[_SWAP]

    def decorate(self, spec: mujoco.MjSpec) -> None:
        # A site, because the ring is only paint: the rules read positions.
        size = (self.settings.ring_radius, 0.001, 0)
        spec.worldbody.add_site(name="ring", type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=size, rgba=(0.8, 0.68, 0.48, 1))

    def first_memory(self, key: Array, players: Players) -> Bool[Array, ""]:
        """Whether the two have touched."""
        return jnp.zeros((), bool)

    def advance(self, key: Array, now: Moment) -> World:
        return now.world.replace(memory=now.world.memory | now.players.touching[0])

    def features(self, now: Moment) -> list[observations.Feature]:
        players, radius = now.players, self.radius(now)
        margin = radius - frames.length(players.xy)
        return [
            *super().features(now),
            *observations.target(players, self.target(now)),
            *observations.opponent(players, trees.take(players, _SWAP), self.settings.body.axes),
            observations.vector("ring.centre", frames.to_heading(players.heading, -players.xy)),
            observations.scalar("ring.margin", margin),
            observations.scalar("opponent.margin", margin[_SWAP]),
            observations.scalar("time_left", jnp.full(2, self.time_left(now))),
        ]

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"contact": now.world.memory}


def face_off(task: Sumo, key: Array) -> Physics:
    """Across the centre from each other, each roughly facing the other."""
    _require_ring(task, "face_off")
    line_key, yaw_key, pose_key = jax.random.split(key, 3)
    turn, share = jax.random.uniform(line_key, (2,))
    near, far = task.settings.start_gap
    inward = 2 * jnp.pi * (turn + jnp.array([0.0, 0.5]))
    yaw = inward + jax.random.uniform(yaw_key, (2,), minval=-0.3, maxval=0.3)
    return task.stand_at(pose_key, -(near + share * (far - near)) / 2 * frames.unit(inward), yaw)


def ring_out(task: Sumo, now: Moment) -> Ending:
    _require_ring(task, "ring_out")
    outside = frames.length(now.players.xy) > task.radius(now)
    return Ending(terminated=outside.any(), lost=outside)


def push(task: Sumo, step: Step) -> PerPlayer:
    """Metres by which the opponent moved outward, less one's own. The two rewards sum to zero."""
    outward = frames.length(step.after.players.xy) - frames.length(step.before.players.xy)
    return outward[_SWAP] - outward


def _require_ring(task: HumanoidTask, part: str) -> None:
    if not isinstance(task, Sumo):
        raise DohyoError(f"{part!r} needs a sumo ring, and the task {task.settings.name!r} has none.")


STARTS["face_off"] = face_off
ENDINGS["ring_out"] = ring_out
REWARDS["push"] = push
