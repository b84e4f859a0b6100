"""Tables of commands, which one policy gives and another carries out."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pydantic

from arena.utils.registry import Registry
from arena.utils.settings import Settings

PREFIX = "command."
"""Of the features that a controller is told, and doesn't see."""
LATENT = PREFIX + "latent."


class Table(Settings):
    columns: tuple[str, ...]
    """The features that it sets."""
    signs: tuple[float, ...] = ()
    """Whether a left-right reflection keeps (1) or negates (-1) each, if that is known."""
    rows: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """Each one's name and values. The first should do nothing."""
    unit: bool = False
    """Whether a command that is set freely is then scaled to a length of 1."""

    @pydantic.model_validator(mode="after")
    def _check_widths(self) -> "Table":
        if any(len(row) != len(self.columns) for row in (self.signs or self.columns, *dict(self.rows).values())):
            raise ValueError("its signs and each of its rows need a value for every column")
        return self

    @property
    def values(self) -> np.ndarray:
        return np.array([row for _, row in self.rows], np.float32)


def latents(size: int) -> Table:
    """Any unit vector. A reflection negates every second entry, so a symmetric policy can be told left from right."""
    signs = tuple((-1.0) ** index for index in range(size))
    return Table(columns=tuple(f"{LATENT}{index}" for index in range(size)), signs=signs, unit=True)


class Move(NamedTuple):
    """In the heading frame."""

    forward: float
    """m/s."""
    leftward: float
    turn: float
    """rad/s, to the left."""
    kick: float
    shove: float


_SPEEDS = {"stand": 0.0, "walk": 0.7, "run": 1.5}
_DEGREES = {"": 0, "ahead_left": 45, "ahead_right": -45, "left": 90, "right": -90, "back": 180}
_TURNS = {"": 0.0, "turn_left": 1.5, "turn_right": -1.5}
_AIMS = {"": 0.0, "left": 0.35, "right": -0.35, "far_left": 0.8, "far_right": -0.8}
_STRIKES = {"": (0.0, 0.0), "kick": (1.0, 0.0), "shove": (0.0, 1.0)}


def _moves() -> Table:
    rows: dict[str, tuple[float, ...]] = {}
    for words in itertools.product(_SPEEDS, _DEGREES, _TURNS, _STRIKES):
        speed, direction, turn, strike = words
        # Only a walk can go any way but ahead, and a strike needs a step toward what it hits.
        if (direction and speed != "walk") or (strike and (direction or speed == "stand")):
            continue
        angle = math.radians(_DEGREES[direction])
        forward, leftward = (round(_SPEEDS[speed] * part(angle), 3) + 0.0 for part in (math.cos, math.sin))
        rows[" ".join(filter(None, words))] = Move(forward, leftward, _TURNS[turn], *_STRIKES[strike])
    signs = Move(forward=1, leftward=-1, turn=-1, kick=1, shove=1)
    return Table(columns=tuple(PREFIX + name for name in Move._fields), signs=signs, rows=tuple(rows.items()))


def _plays(moves: Table) -> Table:
    """The moves without their kicks, and then kicks at a number of radians to the left of the goal."""
    rows = [(name, (*row, 0.0)) for name, row in moves.rows if not Move(*row).kick]
    rows += [(f"kick {name}".strip(), (*Move(_SPEEDS["run"], 0, 0, 1, 0), aim)) for name, aim in _AIMS.items()]
    return Table(columns=(*moves.columns, PREFIX + "aim"), signs=(*moves.signs, -1), rows=tuple(rows))


MOVES = _moves()
PLAYS = _plays(MOVES)
TABLES = Registry("table", {"moves": MOVES, "plays": PLAYS})
