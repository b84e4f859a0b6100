"""Two wrestlers in a ring that shrinks. The first to fall, or whose pelvis leaves the ring, loses."""

import jax
import jax.numpy as jnp
import mujoco
import pydantic
from jaxtyping import Array, Bool, Float
from pydantic import PositiveFloat

from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.rewards import GAIT
from arena.mdp.settings import GameSettings
from arena.mdp.starts import Gap
from arena.mdp.world import Moment, World
from arena.observations.sumo import Ring
from arena.scene import scenery
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.errors import DohyoError
from arena.utils.settings import Names

_SWAP = slice(None, None, -1)
_ROPE = 0.07  # metres by which the painted rope extends beyond the ring
_APRON = 0.6  # metres by which the painted clay extends beyond the ring


class SumoSettings(GameSettings):
    name: str = "sumo"
    rewards: dict[str, float] = {"result": 30.0, "draw": 30.0, "push": 10.0, "approach": 0.2, "facing": 0.3} | GAIT
    starts: dict[str, pydantic.NonNegativeFloat] = {"face_off": 1.0}
    endings: Names = ("fall", "ring_out", "clock")
    ring_radius: PositiveFloat = 2.0
    """The ring's radius at the start of a bout, in metres."""
    final_radius: PositiveFloat = 0.3
    """The ring's radius when time runs out, in metres.

    The ring shrinks steadily, so that a clinch can't force a draw.
    """
    start_gap: tuple[Gap, Gap] = (1.2, 1.6)
    """The shortest and the longest distance between the wrestlers' pelvises at the start, in metres."""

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
    observation = "sumo"

    @property
    def play_area(self) -> tuple[float, float]:
        return self.settings.ring_radius, self.settings.ring_radius

    def ring(self, world: World) -> Ring:
        return Ring(self.settings.ring_radius, self.settings.final_radius, self.time_left(world))

    def target(self, now: Moment) -> Float[Array, "players 2"]:
        return now.players.xy[_SWAP]

    def decorate(self, spec: mujoco.MjSpec) -> None:
        # The ring is only painted on the floor. The rules compare the players' positions with its radius.
        radius = self.settings.ring_radius
        scenery.paint(spec, "clay", radius + _APRON, (0.55, 0.39, 0.26))
        scenery.paint(spec, "rope", radius + _ROPE, scenery.CHALK)
        scenery.paint(spec, "ring", radius, (0.8, 0.66, 0.45))

    def marks(self, world: World) -> dict[str, Float[Array, " 3"]]:
        ring = jnp.zeros(3).at[2].set(self.ring(world).radius)
        return {"rope": ring.at[2].add(_ROPE), "ring": ring}

    def first_memory(self, key: Array, players: Players) -> Bool[Array, ""]:
        """The memory says whether the two wrestlers have touched in this bout."""
        return jnp.zeros((), bool)

    def advance(self, key: Array, now: Moment) -> World:
        return now.world.replace(memory=now.world.memory | now.players.touching[0])

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"contact": now.world.memory}

    def start_face_off(self, key: Array) -> Physics:
        """Starts the wrestlers on opposite sides of the centre, each roughly facing the other."""
        if (needed := sum(own.reach for own in self.joint_layout.robot_models) / 2) >= self.settings.ring_radius:
            raise DohyoError(f"These bodies don't fit in the ring. Give task.ring_radius more than {needed:.2f}.")
        line_key, yaw_key, pose_key = jax.random.split(key, 3)
        turn, share = jax.random.uniform(line_key, (2,))
        near, far = self.settings.start_gap
        inward = 2 * jnp.pi * (turn + jnp.array([0.0, 0.5]))
        yaw = inward + jax.random.uniform(yaw_key, (2,), minval=-0.3, maxval=0.3)
        return self.stand_at(pose_key, -(near + share * (far - near)) / 2 * frames.unit(inward), yaw)

    def ending_ring_out(self, now: Moment) -> Ending:
        """A wrestler whose pelvis is outside the ring loses."""
        outside = self.ring(now.world).margin(now.players) < 0
        return Ending(terminated=outside.any(), lost=outside)
