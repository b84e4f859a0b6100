"""The teacher that a guide imitates: a script that runs errands, and knows the true layout."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from arena.mdp.world import World
from arena.tasks.locomotion.errand import COLOURS, PROPS, Errand
from arena.utils import frames

PACES, TURNS = ("walk", "run", "stand"), (" turn_right", "", " turn_left")
MOVES = tuple(pace + turn for pace in PACES for turn in TURNS)
_DETOURS = np.radians(np.linspace(-100, 100, 41, dtype=np.float32))
_AHEAD = np.linspace(0.2, 2.4, 12, dtype=np.float32)  # A path is checked at these distances, in metres.
# The pelvis keeps these distances from each kind of obstacle, in metres.
_ZONE_ROOM, _PROP_ROOM, _TARGET_ROOM = 0.45, 0.65, 0.25
# Past the first heading error it turns, and past the second it stops to turn. Both are in radians.
_ON_COURSE, _OFF_COURSE = 0.2, 0.9


def advise(task: Errand, world: World, cuts_through: Bool[Array, ""]) -> Int[Array, "colours 2"]:
    """An index into `MOVES` for each target, without and with hurry. It takes the straightest path that is clear."""
    players = task.players(world.physics)
    layout = world.memory
    settings = task.settings
    hazards = jnp.concatenate([task.prop_places(world.physics), layout.zone[None], layout.targets])
    offsets = frames.to_heading(jnp.broadcast_to(players.heading, hazards.shape), hazards - players.xy)
    goals = offsets[-len(COLOURS) :]
    zone = jnp.where(cuts_through, 0.0, settings.zone_radius + _ZONE_ROOM)
    shared = jnp.array([*(radius + _PROP_ROOM for radius, _ in PROPS.values()), zone])
    other_targets = (settings.target_radius + _TARGET_ROOM) * (1 - jnp.eye(len(COLOURS)))
    radii = jnp.concatenate([jnp.tile(shared, (len(COLOURS), 1)), other_targets], axis=1)

    bearings = jnp.arctan2(goals[:, 1:], goals[:, :1]) + _DETOURS[None]  # (colours, ways)
    reach = jnp.minimum(_AHEAD[None], frames.length(goals)[:, None])
    points = frames.unit(bearings)[:, :, None] * reach[:, None, :, None]
    distances = frames.length(points[..., None, :] - offsets[None, None, None])
    intrusion = jnp.maximum(radii[:, None, None] - distances, 0.0).sum(axis=(2, 3))
    costs = intrusion + 0.4 * np.abs(_DETOURS[None]) + 0.15 * jnp.abs(bearings)
    bearing = jnp.take_along_axis(bearings, costs.argmin(axis=1)[:, None], axis=1)

    turn = 1 + (bearing > _ON_COURSE).astype(int) - (bearing < -_ON_COURSE).astype(int)
    pace = jnp.where(jnp.abs(bearing) > _OFF_COURSE, PACES.index("stand"), jnp.arange(2)[None])
    return len(TURNS) * pace + turn
