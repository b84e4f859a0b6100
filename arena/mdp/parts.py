"""Finds the players' bodies and joints by name."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from jaxtyping import Array, Float, Int

from arena.bodies.joint_layout import JointLayout
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError, unknown


class JointState(NamedTuple):
    """The state of a driven joint."""

    angle: Float[Array, "players *joints"]
    """In radians, or in metres if the joint slides."""
    speed: Float[Array, "players *joints"]
    """In rad/s, or in m/s if the joint slides."""


def own_names(elements: Sequence[mujoco.MjsBody | mujoco.MjsGeom], player: int) -> dict[str, str]:
    """Maps the name that each of a player's elements has in its own model to the name that it has in the scene."""
    prefix = f"{player}/"
    return {each.name.removeprefix(prefix): each.name for each in elements if each.name.startswith(prefix)}


def shared_names(elements: Sequence[mujoco.MjsBody | mujoco.MjsGeom], players: int) -> list[str]:
    """Lists the names of the elements that belong to no player."""
    prefixes = tuple(f"{player}/" for player in range(players))
    return [each.name for each in elements if each.name not in ("", "world") and not each.name.startswith(prefixes)]


def body_ids(scene: Scene, names: str | Sequence[str]) -> Int[np.ndarray, "players *names"]:
    """Returns the id of each player's own body of each name. Any other body, such as a ball, is the same for all."""
    shared = {name: name for name in shared_names(scene.spec.bodies, scene.num_players)}
    rows = []
    for player in range(scene.num_players):
        known = shared | own_names(scene.spec.bodies, player)
        _check(names, list(known), f"body of player {player}:" if scene.joint_layout.is_mixed else "body")
        rows.append([scene.model.body(known[name]).id for name in np.ravel(names).tolist()])
    return np.reshape(rows, (scene.num_players, *np.shape(names)))


def joint_columns(joint_layout: JointLayout, names: str | Sequence[str]) -> Int[np.ndarray, "*names"]:
    """Returns the column of each name in a table of players by joints."""
    known = [joint.name for joint in joint_layout.joints]
    _check(names, known, "joint")
    return np.reshape([known.index(name) for name in np.ravel(names).tolist()], np.shape(names))


def _check(names: str | Sequence[str], known: list[str], kind: str) -> None:
    if not np.size(names):
        raise DohyoError(f"The list of names is empty. Choose from: {', '.join(known)}.")
    for name in np.ravel(names).tolist():
        if name not in known:
            raise unknown(kind, str(name), known)
