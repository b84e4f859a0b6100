"""The base of the games on a field. Their teams start at opposite ends, and play continues when a player falls."""

from typing import ClassVar, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float
from pydantic import NonNegativeFloat, PositiveFloat

from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.settings import GameSettings
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.observations.field import FORWARD, Field
from arena.observations.inputs import ObservationInputs
from arena.scene import scenery
from arena.scene.ball import Ball
from arena.scene.players import Players
from arena.utils import frames

_WIDTH = 8.0  # metres of painted turf across the field
_APRON = 1.5  # metres of painted turf beyond each line
_LYING = 0.5  # A replayed state has no contacts, so a root below this share of its standing height counts as fallen.

_VIEW_MARGIN = 0.5  # metres around the pitch that a camera keeps in view


class FieldSettings(GameSettings):
    line: PositiveFloat = 4.0
    """The distance from the centre to the line at each end, in metres."""
    start_spread: NonNegativeFloat = 0.5
    """The largest random sideways offset of a starting position, in metres."""


class Play(struct.PyTreeNode):
    """Whether each player has fallen in this episode, and whether any two players have touched."""

    out: Bool[Array, "*worlds players"]
    contact: Bool[Array, "*worlds"]


S = TypeVar("S", bound=FieldSettings)


class FieldGame(HumanoidTask[S]):
    teams: tuple[int, ...] = (0, 1)
    observation = "field"
    parts: ClassVar[tuple[str, str]]
    """Each team's role."""

    @property
    def positions(self) -> tuple[str, ...]:
        return tuple(self.parts[team] for team in self.teams)

    @property
    def forward(self) -> np.ndarray:
        return FORWARD[np.array(self.teams)]

    @property
    def advancing(self) -> np.ndarray:
        """For each player, whether it heads for a line. The other players only defend."""
        return np.array(self.positions) == self.positions[0]

    @property
    def lines(self) -> list[float]:
        """The X coordinate of each line that a player heads for."""
        return sorted({float(x) * self.settings.line for x in self.forward[self.advancing, 0]}, reverse=True)

    @property
    def width(self) -> float:
        return _WIDTH

    @property
    def attackers(self) -> np.ndarray:
        return self.advancing

    def of_mates(self, values: PerPlayer) -> PerPlayer:
        """Returns, for each player, the mean of the values of its own team."""
        return jnp.repeat(values.reshape(2, -1).mean(axis=1), self.num_players // 2)

    def of_rivals(self, values: PerPlayer) -> PerPlayer:
        """Returns, for each player, the mean of the values of the other team."""
        return self.of_mates(values)[::-1]

    def ball(self, physics: Physics) -> Ball | None:
        return None

    @property
    def play_area(self) -> tuple[float, float]:
        return self.settings.line + _VIEW_MARGIN, self.width / 2 + _VIEW_MARGIN

    def focus(self, physics: Physics) -> Float[Array, " 2"]:
        ball = self.ball(physics)
        return super().focus(physics) if ball is None else ball.position[:2]

    def observation_inputs(self, now: Moment) -> ObservationInputs:
        has_fallen = now.world.memory.out | now.players.fallen
        return super().observation_inputs(now)._replace(has_fallen=has_fallen, ball=self.ball(now.world.physics))

    def field(self, now: Moment) -> Field:
        return Field.of(self.observation_inputs(now))

    def face_to_face(self, key: Array, xy: Float[Array, "players 2"]) -> Physics:
        """Stands the players at those places, each roughly facing the other team's end."""
        yaw_key, pose_key = jax.random.split(key)
        ahead = jnp.pi * jnp.array(self.teams, jnp.float32)
        yaw = ahead + jax.random.uniform(yaw_key, (len(xy),), minval=-0.3, maxval=0.3)
        return self.stand_at(pose_key, xy, yaw)

    def target(self, now: Moment) -> Float[Array, "players 2"]:
        return self.field(now).targets(now.players)

    def decorate(self, spec: mujoco.MjSpec) -> None:
        scenery.paint_strip(spec, "turf", 0.0, (2 * (self.settings.line + _APRON), self.width), (0.22, 0.42, 0.24))
        for team, x in enumerate(self.lines):
            scenery.paint_strip(spec, f"line_{team}", x, (0.12, self.width), scenery.CHALK)

    def first_memory(self, key: Array, players: Players) -> Play:
        return Play(players.position[:, 2] < _LYING * self.joint_layout.heights, jnp.zeros((), bool))

    def advance(self, key: Array, now: Moment) -> World:
        contact = now.world.memory.contact | now.players.touching.any()
        return now.world.replace(memory=now.world.memory.replace(out=self.field(now).out, contact=contact))

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"contact": now.world.memory.contact, "fallen": now.world.memory.out.astype(jnp.float32).mean()}

    def ending_finish(self, now: Moment) -> Ending:
        """A runner wins by crossing its line without having fallen."""
        field = self.field(now)
        across = self.attackers & ~field.out & (field.to_go(now.players) <= 0)
        return Ending(terminated=across.any(), lost=across[::-1])

    def ending_runners_down(self, now: Moment) -> Ending:
        """Ends the episode when every runner has fallen."""
        return Ending(terminated=(self.field(now).out | ~self.attackers).all())

    def reward_lead(self, step: Step) -> PerPlayer:
        """The metres that the player advanced toward its line, minus the opponent's. Only unfallen runners count."""
        field = self.field(step.after)
        gain = field.to_go(step.before.players) - field.to_go(step.after.players)
        gain = jnp.where(self.attackers & ~field.out, gain, 0.0)
        return gain - gain[::-1]

    def reward_head_on(self, step: Step, *, clearance: PositiveFloat = 0.9) -> PerPlayer:
        """-1 when the opponent is straight ahead, rising to 0 when it is `clearance` metres to one side."""
        xy = step.after.players.xy
        ahead, aside = jnp.unstack(frames.to_heading(jnp.asarray(self.forward), xy[::-1] - xy), axis=1)
        return jnp.where(ahead > 0, jnp.minimum(jnp.abs(aside) / clearance - 1, 0), 0.0)

    def reward_knock_down(self, step: Step) -> PerPlayer:
        """The share of the opponents who fell for the first time on this step, minus 1 if the player itself did."""
        fell = (self.field(step.after).out & ~self.field(step.before).out).astype(jnp.float32)
        return self.of_rivals(fell) - fell
