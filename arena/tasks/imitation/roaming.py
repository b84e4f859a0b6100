"""Tasks that start within a clip and then leave the body free. They are for learners that imitate the clips' style."""

import math
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import pydantic
from jaxtyping import Array, Bool, Float
from pydantic import NonNegativeFloat, PositiveFloat

from arena.mdp import commands
from arena.mdp.protocol import State
from arena.mdp.settings import Seconds
from arena.mdp.world import Moment, PerPlayer, Step, World
from arena.motion.library import ClipTime
from arena.observations import observations
from arena.scene.players import Players
from arena.tasks.imitation.imitation import Imitation, ImitationSettings
from arena.tasks.locomotion.walk import Seeking
from arena.utils import frames, trees
from arena.utils.settings import Names

Span = tuple[NonNegativeFloat, PositiveFloat]
"""The lowest and the highest value of a uniform draw."""


class RoamingSettings(ImitationSettings):
    endings: Names = ("stumble", "time_limit")
    whole_clips: bool = False
    """Whether episodes also start in the last second of a clip that doesn't loop, which is most of a short clip."""


S = TypeVar("S", bound=RoamingSettings)


class Roaming(Imitation[S]):
    imitates = "style"

    def first_cue(self, key: Array) -> ClipTime:
        return self.library.draw(key, to_the_end=self.settings.whole_clips)

    def may_touch(self, world: World) -> Bool[Array, " parts"]:
        """A part may touch the floor if any of the clips allows it, since the body doesn't follow one clip."""
        return self.library.may_touch(jnp.arange(len(self.clips))).any(axis=0)

    def renew(self, key: Array, now: Moment) -> Any:
        """Counts down the memory's `seconds_left` by one step. When they run out, it draws a new memory."""
        memory = now.world.memory
        left = memory.seconds_left - self.dt
        return trees.select(left <= 0, self.remember(key, memory, now.players), memory.replace(seconds_left=left))

    def summary(self, now: Moment) -> dict[str, Array]:
        return {"success_rate": ~self.has_failed(now)}

    def metrics(self, now: Moment) -> dict[str, Array]:
        return {"speed": frames.length(now.players.velocity[0, :2])}


class AMPTaskSettings(RoamingSettings):
    name: str = "amp"


class AMPTask(Roaming[AMPTaskSettings]):
    """A task without a goal or a reward of its own, so the style of the clips is all that there is to learn."""

    Settings = AMPTaskSettings


class ASETaskSettings(AMPTaskSettings):
    name: str = "ase"
    motion: str = "generated:all"
    latent_size: int = pydantic.Field(default=8, ge=2, le=1024)
    """The number of entries of the latent vector that selects a skill."""
    latent_seconds: Span = (0.0, 5.0)
    """The shortest and the longest time for which a latent is held, in seconds."""


class Skill(ClipTime):
    latent: Float[Array, "*worlds size"]
    seconds_left: Float[Array, "*worlds"]


class ASETask(Roaming[ASETaskSettings]):
    """Gives a random unit vector, the latent, as a command. The learner decides which skill each latent stands for."""

    Settings = ASETaskSettings

    def remember(self, key: Array, cue: ClipTime, players: Players) -> Skill:
        latent_key, time_key = jax.random.split(key)
        latent = frames.direction(jax.random.normal(latent_key, (self.settings.latent_size,)))
        return Skill(cue.clip, cue.seconds, latent, _draw(time_key, self.settings.latent_seconds))

    def advance(self, key: Array, now: Moment) -> World:
        return now.world.replace(memory=self.renew(key, now))

    def holding(self, state: State, latent: Float[Array, " size"], seconds: float = math.inf) -> State:
        """Returns the state with this latent, which is then held for that many seconds."""
        skill = state.world.memory.replace(latent=frames.direction(latent), seconds_left=jnp.float32(seconds))
        world = state.world.replace(memory=skill)
        return state.replace(world=world, obs=self.observer.observe(self._moment(world)))

    def features(self, now: Moment) -> list[observations.Feature]:
        table = commands.latents(self.settings.latent_size)
        latent = observations.Feature(dict(zip(table.columns, table.signs, strict=True)), now.world.memory.latent[None])
        return [*super().features(now), latent]


class LocationSettings(AMPTaskSettings):
    name: str = "location"
    seconds: Seconds = 20.0
    rewards: dict[str, float] = {"near_target": 0.5, "toward_target": 0.4, "facing_target": 0.1}
    target_distance: Span = (0.0, 10.0)
    """The shortest and the longest distance to a new target, in metres."""
    target_seconds: Span = (5.0, 10.0)
    """The shortest and the longest time for which a target stays, in seconds."""
    target_radius: PositiveFloat = 0.5
    """The distance from a target within which it counts as reached, in metres."""
    target_speed: PositiveFloat = 1.0
    """The speed toward the target that earns the full reward `toward_target`, in m/s."""


class Trip(ClipTime):
    target: Float[Array, "*worlds 1 2"]
    seconds_left: Float[Array, "*worlds"]
    arrived: Bool[Array, "*worlds"]
    earlier: Float[Array, "*worlds 2"]
    """The number of earlier targets that were reached, and the total number of earlier targets."""


class Location(Seeking[LocationSettings], Roaming[LocationSettings]):
    Settings = LocationSettings

    def is_there(self, now: Moment) -> Bool[Array, " players"]:
        return frames.length(self.target(now) - now.players.xy) < self.settings.target_radius

    def remember(self, key: Array, cue: ClipTime, players: Players) -> Trip:
        spans = (0.0, 2 * jnp.pi), self.settings.target_distance, self.settings.target_seconds
        angle, distance, seconds = map(_draw, jax.random.split(key, 3), spans)
        target = players.xy + distance * frames.unit(angle)[None]
        return Trip(cue.clip, cue.seconds, target, seconds, jnp.zeros((), bool), jnp.zeros(2, jnp.float32))

    def advance(self, key: Array, now: Moment) -> World:
        trip = now.world.memory.replace(arrived=now.world.memory.arrived | self.is_there(now)[0])
        renewed = self.renew(key, now.replace(world=now.world.replace(memory=trip)))
        is_over = trip.seconds_left <= self.dt
        earlier = trip.earlier + jnp.stack([is_over & trip.arrived, is_over]).astype(jnp.float32)
        return now.world.replace(memory=renewed.replace(earlier=earlier))

    def summary(self, now: Moment) -> dict[str, Array]:
        """A target is counted when its time is up, or as missed if the body falls first.

        A target that is still open when the episode is truncated is not counted.
        """
        reached, targets = now.world.memory.earlier
        targets += self.has_failed(now).astype(jnp.float32)
        return {"targets_reached": reached, "targets": targets, "success_rate": reached / jnp.maximum(targets, 1.0)}

    def reward_toward_target(self, step: Step) -> PerPlayer:
        """0 without progress toward the target, rising to 1 at `target_speed`. It is 1 on the target."""
        speed = self._along_the_way(step, (step.after.players.xy - step.before.players.xy) / self.dt)
        return jnp.where(self.is_there(step.after), 1.0, jnp.clip(speed / self.settings.target_speed, 0.0, 1.0))

    def reward_facing_target(self, step: Step) -> PerPlayer:
        """0 when the target is to the side or behind, rising to 1 when the player faces it. It is 1 on the target."""
        cosine = self._along_the_way(step, step.after.players.heading)
        return jnp.where(self.is_there(step.after), 1.0, jnp.maximum(cosine, 0.0))

    def reward_target_bearing(self, step: Step) -> PerPlayer:
        """0 when the target is straight behind, rising evenly with the angle to 1 straight ahead or on the target.

        Unlike the other terms, it pays for the first half of a turn toward a target that is behind.
        """
        cosine = jnp.clip(self._along_the_way(step, step.after.players.heading), -1.0, 1.0)
        return jnp.where(self.is_there(step.after), 1.0, 1.0 - jnp.arccos(cosine) / jnp.pi)

    def _along_the_way(self, step: Step, vector: Float[Array, "players 2"]) -> PerPlayer:
        return jnp.sum(vector * frames.direction(self.target(step.after) - step.before.players.xy), axis=1)


def _draw(key: Array, span: tuple[float, float]) -> Float[Array, ""]:
    return span[0] + jax.random.uniform(key) * (span[1] - span[0])
