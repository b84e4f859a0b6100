"""The contact forces that a task asks for by name."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float

from arena.engines import Physics
from arena.mdp.parts import own_names, shared_names
from arena.scene.scene import NET_FORCE, Scene, player_trees, sense_contacts
from arena.utils import frames
from arena.utils.errors import DohyoError, unknown

_OBJECT = mujoco.mjtObj
_PREFIX = "contact"
_Element = tuple[mujoco.mjtObj, str]


class ContactSensor(NamedTuple):
    """Senses the contacts between some of each player's bodies and something else."""

    bodies: str | Sequence[str] = ()
    """The names of the player's own bodies, such as `left_hand`. With none, the sensor covers the whole player."""
    against: str | Sequence[str] = "opponent"
    """What they touch: `opponent`, one body of it such as `opponent/head`, the `floor`, or the task's own bodies and
    geoms. `opponent` covers all players of the other team, and `mate` the other players of the same team."""


class Contact(NamedTuple):
    """A contact sensor's reading for each player, averaged over the last control step."""

    force: Float[Array, " players"]
    """In newtons. It is the sum of the magnitudes of the forces between each pair of named things."""
    vector: Float[Array, "players 3"]
    """The net force on the player, in newtons, in the world frame."""

    @property
    def touching(self) -> Bool[Array, " players"]:
        return self.force > 0


def add_sensors(spec: mujoco.MjSpec, teams: Sequence[int], sensors: Mapping[str, ContactSensor]) -> None:
    """Adds one of MuJoCo's sensors for each player and each pair of things that a `ContactSensor` names."""
    for (number, (name, sensor)), player in itertools.product(enumerate(sensors.items()), range(len(teams))):
        if not isinstance(sensor, ContactSensor):
            raise DohyoError(f"The contact sensor {name!r} must be an arena.ContactSensor, not {sensor!r}.")
        try:
            own = [_part(spec, len(teams), player, body) for body in _listed(sensor.bodies) or [""]]
            others = [each for other in _listed(sensor.against) for each in _find(spec, teams, player, other)]
        except DohyoError as error:
            raise DohyoError(f"In the contact sensor {name!r}: {error}") from None
        if not others:
            raise DohyoError(f"The contact sensor {name!r} has nothing to touch: `against` is {sensor.against!r}.")
        for index, (body, other) in enumerate(itertools.product(own, others)):
            # MuJoCo reports the force that the first object exerts on the second.
            sense_contacts(spec, f"{_PREFIX}/{number}/{player}/{index}", other, body, NET_FORCE)


def read(scene: Scene, sensors: Mapping[str, ContactSensor], name: str, physics: Physics) -> Contact:
    if not sensors:
        raise DohyoError(f"There is no contact sensor {name!r}. Declare it in the task's contact_sensors.")
    if name not in sensors:
        raise unknown("contact sensor", name, sensors)
    every = [scene.model.sensor(index) for index in range(scene.model.nsensor)]
    readings = []
    for player in range(scene.num_players):
        prefix = f"{_PREFIX}/{list(sensors).index(name)}/{player}/"
        starts = np.array([each.adr[0] for each in every if each.name.startswith(prefix)], int)
        forces = physics.contacts[np.add.outer(starts, range(3))] / scene.physics.substeps
        # The gradient of a length is NaN at zero, which is what most of these forces are.
        is_felt = (forces != 0).any(axis=1)
        sizes = jnp.where(is_felt, frames.length(jnp.where(is_felt[:, None], forces, 1.0)), 0.0)
        readings.append((sizes.sum(), forces.sum(axis=0)))
    return Contact(*map(jnp.stack, zip(*readings, strict=True)))


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _part(spec: mujoco.MjSpec, players: int, player: int, body: str) -> _Element:
    """Returns one of a player's bodies, or the whole player if the name is empty."""
    if not body:
        return player_trees(spec, players)[player]
    known = own_names(spec.bodies, player)
    if body not in known:
        raise unknown(f"body of player {player}:", body, known)
    if not any(geom.contype or geom.conaffinity for geom in spec.body(known[body]).geoms):
        raise DohyoError(f"The body {body!r} has no geom that collides, so it would never touch anything.")
    return _OBJECT.mjOBJ_BODY, known[body]


def _find(spec: mujoco.MjSpec, teams: Sequence[int], player: int, name: str) -> list[_Element]:
    """Returns the things that an entry of `against` means to one player."""
    groups = {
        "opponent": [other for other, team in enumerate(teams) if team != teams[player]],
        "mate": [other for other, team in enumerate(teams) if team == teams[player] and other != player],
    }
    group, _, body = name.partition("/")
    if group in groups:
        return [_part(spec, len(teams), other, body) for other in groups[group]]
    kinds = dict.fromkeys(shared_names(spec.geoms, len(teams)), _OBJECT.mjOBJ_GEOM)
    kinds |= dict.fromkeys(shared_names(spec.bodies, len(teams)), _OBJECT.mjOBJ_XBODY)
    if name not in kinds:
        raise unknown("thing to touch", name, [*groups, "opponent/BODY", *kinds])
    return [(kinds[name], name)]
