"""What the games on a field share. Their players start at opposite ends, and play on when one falls."""

from typing import ClassVar, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float
from pydantic import NonNegativeFloat, PositiveFloat

from arena import observations, scenery
from arena.ball import Ball
from arena.engines import Physics
from arena.field import Field
from arena.players import Players
from arena.tasks.humanoid import HumanoidSettings, HumanoidTask
from arena.tasks.rewards import REWARDS, PerPlayer
from arena.world import Moment, Step, World

_WIDTH, _APRON = 8.0, 1.5  # metres, of paint only


class FieldSettings(HumanoidSettings):
    line: PositiveFloat = 4.0
    """Metres from the centre to the line at each end."""
    start_spread: NonNegativeFloat = 0.5
    """Metres to either side within which a start is drawn."""


class Play(struct.PyTreeNode):
    out: Bool[Array, "*worlds players"]
    contact: Bool[Array, "*worlds"]


S = TypeVar("S", bound=FieldSettings)


class FieldGame(HumanoidTask[S]):
    teams = (0, 1)
    parts: ClassVar[tuple[str, str]]
    """Each player's role."""

    @property
    def roles(self) -> tuple[str, ...]:
        return self.parts

    @property
    def attackers(self) -> np.ndarray:
        return np.array(self.roles) == self.roles[0]

    def ball(self, physics: Physics) -> Ball | None:
        return None

    def field(self, now: Moment) -> Field:
        out = now.world.memory.out | now.players.fallen
        return Field(self.roles, self.settings.line, self.time_left(now.world), out, self.ball(now.world.physics))

    def face_to_face(self, key: Array, xy: Float[Array, "players 2"]) -> Physics:
        """At those places, each roughly facing the other's end."""
        yaw_key, pose_key = jax.random.split(key)
        yaw = jnp.array([0.0, jnp.pi]) + jax.random.uniform(yaw_key, (2,), minval=-0.3, maxval=0.3)
        return self.stand_at(pose_key, xy, yaw)

    def target(self, now: Moment) -> Float[Array, "players 2"]:
        return self.field(now).targets(now.players)

    def decorate(self, spec: mujoco.MjSpec) -> None:
        line = self.settings.line
        scenery.paint_strip(spec, "turf", 0.0, (2 * (line + _APRON), _WIDTH), (0.22, 0.42, 0.24))
        for player in np.flatnonzero(self.attackers):
            scenery.paint_strip(spec, f"line_{player}", (1 - 2 * player) * line, (0.12, _WIDTH), scenery.CHALK)

    def first_memory(self, key: Array, players: Players) -> Play:
        return Play(jnp.zeros(2, bool), jnp.zeros((), bool))

    def advance(self, key: Array, now: Moment) -> World:
        return now.world.replace(memory=Play(self.field(now).out, now.world.memory.contact | now.players.touching[0]))

    def features(self, now: Moment) -> list[observations.Feature]:
        return [*super().features(now), *observations.field(now.players, self.settings.body.axes, self.field(now))]

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"contact": now.world.memory.contact, "fallen": now.world.memory.out.astype(jnp.float32).mean()}


def knock_down(task: HumanoidTask, step: Step) -> PerPlayer:
    """1 when the opponent first falls, and -1 when one does oneself."""
    game = task.require(FieldGame, "knock_down")
    fell = (game.field(step.after).out & ~game.field(step.before).out).astype(jnp.float32)
    return fell[::-1] - fell


REWARDS["knock_down"] = knock_down
