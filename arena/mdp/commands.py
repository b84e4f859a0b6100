"""Tables of commands, which a high-level policy gives and a low-level controller carries out."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pydantic

from arena.utils.errors import DohyoError, unknown
from arena.utils.registry import Registry
from arena.utils.settings import Settings

PREFIX = "command."
"""The prefix of the features that hold a controller's command."""
LATENT = PREFIX + "latent."
SKILL = PREFIX + "skill."
MIRRORED = "mirrored-"
"""The prefix of the name of a skill's mirror image."""


class Table(Settings):
    """The commands that a controller takes."""

    columns: tuple[str, ...]
    """The names of the controller's features that a command sets."""
    signs: tuple[float, ...] = ()
    """For each column, whether a left-right reflection keeps (1) or negates (-1) it. It is empty if that is unknown."""
    rows: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """The name and the values of each discrete command.

    The first should do nothing. Without rows, commands are continuous.
    """
    unit: bool = False
    """Whether a continuous command is scaled to a length of 1."""

    @pydantic.model_validator(mode="after")
    def _check_widths(self) -> "Table":
        if any(len(row) != len(self.columns) for row in (self.signs or self.columns, *dict(self.rows).values())):
            raise ValueError("its signs and each of its rows need a value for every column")
        return self

    @property
    def values(self) -> np.ndarray:
        return np.array([row for _, row in self.rows], np.float32)

    def only(self, skills: Sequence[str]) -> "Table":
        """Returns the table of the rows whose names begin with one of these words."""
        known = dict.fromkeys(name.split()[0] for name, _ in self.rows)
        if not known:
            raise DohyoError("its commands are continuous, so control.skills can't choose among them.")
        for name in skills:
            if name not in known:
                raise unknown("skill", name, known)
        return self.model_copy(update={"rows": tuple(row for row in self.rows if row[0].split()[0] in skills)})


def latents(size: int) -> Table:
    """Returns the table of commands that are unit vectors of that size.

    A reflection negates every second entry, so that a command can tell a symmetric policy to go left or right.
    """
    signs = tuple((-1.0) ** index for index in range(size))
    return Table(columns=tuple(f"{LATENT}{index}" for index in range(size)), signs=signs, unit=True)


def skills(names: Sequence[str]) -> Table:
    """Returns the table of a skill prior: each skill and then its mirror image, each with three rates of turning.

    A skill has two columns. One is 1 for the skill and for its image, and the other tells the two apart by its sign.
    """
    columns = (*(SKILL + name for name in names), *(f"{PREFIX}side.{name}" for name in names), PREFIX + "turn")
    rows = []
    for name, one_hot in zip(names, np.eye(len(names)), strict=True):
        for (prefix, side), turn in itertools.product((("", 1), (MIRRORED, -1)), _TURNS):
            values = np.r_[one_hot, side * one_hot, np.sign(_TURNS[turn])] + 0.0
            rows.append((f"{prefix}{name} {turn}".strip(), tuple(values.tolist())))
    return Table(columns=columns, signs=(1.0,) * len(names) + (-1.0,) * (len(names) + 1), rows=tuple(rows))


class Move(NamedTuple):
    """A command to move, in the heading frame."""

    forward: float
    """The forward speed, in m/s."""
    leftward: float
    """The speed to the left, in m/s."""
    turn: float
    """The rate of turning to the left, in rad/s."""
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
        # Only a walk can go sideways or backward. A kick or a shove needs the body to move forward.
        if (direction and speed != "walk") or (strike and (direction or speed == "stand")):
            continue
        angle = math.radians(_DEGREES[direction])
        forward, leftward = (round(_SPEEDS[speed] * part(angle), 3) + 0.0 for part in (math.cos, math.sin))
        rows[" ".join(filter(None, words))] = Move(forward, leftward, _TURNS[turn], *_STRIKES[strike])
    signs = Move(forward=1, leftward=-1, turn=-1, kick=1, shove=1)
    return Table(columns=tuple(PREFIX + name for name in Move._fields), signs=signs, rows=tuple(rows.items()))


def _plays(moves: Table) -> Table:
    """Returns the moves that don't kick, followed by kicks that aim a number of radians to the left of the goal."""
    rows = [(name, (*row, 0.0)) for name, row in moves.rows if not Move(*row).kick]
    rows += [(f"kick {name}".strip(), (*Move(_SPEEDS["run"], 0, 0, 1, 0), aim)) for name, aim in _AIMS.items()]
    return Table(columns=(*moves.columns, PREFIX + "aim"), signs=(*moves.signs, -1), rows=tuple(rows))


MOVES = _moves()
PLAYS = _plays(MOVES)
TABLES = Registry("table", {"moves": MOVES, "plays": PLAYS})
