"""Tag. A hand on the opponent makes it "it", and whoever is it when time runs out loses."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
from ml_collections import ConfigDict

import arena
import selfplay


class TagSettings(arena.GameSettings):
    name: str = "tag"
    rewards: dict[str, float] = {"result": 10, "tag": 10, "approach": 0.5, "facing": 0.3, "alive": 0.8, "posture": 1}
    endings: tuple[str, ...] = ("fall", "out", "clock")
    radius: float = 4.0
    """The radius of the playground, in metres."""


class Chase(NamedTuple):
    it: jax.Array  # for each player, whether it is the chaser
    since_tag: jax.Array  # seconds
    tags: jax.Array  # by each player


class Tag(arena.Game[TagSettings, Chase]):
    Settings = TagSettings
    contact_sensors = {"hands": arena.ContactSensor(("left_hand", "right_hand"), against="opponent")}

    def decorate(self, spec: mujoco.MjSpec) -> None:
        disc = (self.settings.radius, 0.002, 0)
        spec.worldbody.add_site(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=disc, rgba=(0.25, 0.45, 0.25, 1))

    def first_memory(self, key: jax.Array, players: arena.Players) -> Chase:
        return Chase(jax.random.permutation(key, jnp.array([True, False])), jnp.zeros(()), jnp.zeros(2))

    def tagging(self, now: arena.Moment[Chase]) -> jax.Array:
        return now.memory.it & self.contact(now, "hands").touching & (now.memory.since_tag > 1.0)

    def next_memory(self, key: jax.Array, now: arena.Moment[Chase]) -> Chase:
        it, since_tag, tags = now.memory
        tagging = self.tagging(now)
        return Chase(it ^ tagging.any(), jnp.where(tagging.any(), 0, since_tag + self.dt), tags + tagging.astype(float))

    def target(self, now: arena.Moment[Chase]) -> jax.Array:
        xy = now.players.xy
        away = xy + (xy - xy[::-1]) / jnp.linalg.norm(xy[0] - xy[1]) - xy / (self.settings.radius - 1)
        return jnp.where(now.memory.it[:, None], xy[::-1], away)

    def features(self, now: arena.Moment[Chase]) -> list[arena.Feature]:
        centre = arena.Feature.vector("centre", now.players.to_heading(-now.players.xy) / self.settings.radius)
        return [*super().features(now), centre, arena.Feature.scalar("it", now.memory.it)]

    def reward_tag(self, step: arena.Step[Chase], *, penalty: float = 1.0) -> jax.Array:
        tagging = self.tagging(step.after).astype(float)
        return tagging - penalty * tagging[::-1]

    def ending_out(self, now: arena.Moment[Chase]) -> arena.Ending:
        out = jnp.linalg.norm(now.players.xy, axis=1) > self.settings.radius
        return arena.Ending(terminated=out.any(), lost=out)

    def ending_clock(self, now: arena.Moment[Chase]) -> arena.Ending:
        is_over = now.world.steps >= self.max_steps
        return arena.Ending(terminated=is_over, lost=is_over & now.memory.it)

    def summary(self, now: arena.Moment[Chase]) -> dict[str, jax.Array]:
        return {"tags": now.memory.tags}


arena.TASKS["tag"] = Tag


def get_config() -> ConfigDict:
    config = selfplay.default_config("tag")
    config.init_from = "pretrained:walk-v1"
    config.evaluation.opponent = "pretrained:walk-v1"
    return config
