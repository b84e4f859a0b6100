"""Reads motions that were made for a robot: Unitree's CSV, GMR's pickle, and the npz of BeyondMimic and of mjlab."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from arena.motion import numbers
from arena.motion.bvh import END_OF_FILE
from arena.motion.clip import MAX_FRAMES
from arena.utils.errors import DohyoError

CSV_RATE = 30.0
"""The frame rate of Unitree's CSV files, which don't state one."""
_SEPARATORS = "\t;,"
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")  # A spreadsheet's error, such as #DIV/0!, is not one.


class Recording(NamedTuple):
    """A robot's motion as its file has it. The orders of its quaternions' entries and of its joints are still open."""

    fps: float
    rows: Float[np.ndarray, "frames columns"]
    """The root's position, its quaternion, and the joints' angles."""
    usual_quaternion: str = ""
    """The order that the format prescribes, if real files keep to one."""
    joint_names: tuple[str, ...] = ()
    body_positions: Float[np.ndarray, "frames bodies 3"] | None = None
    quaternion: str = ""
    """The order that the file states, if it does."""


def read_csv(path: Path, fps: float | None) -> Recording:
    text = numbers.read_text(path).replace(END_OF_FILE, "").replace("\N{MINUS SIGN}", "-")
    lines = [(number, line) for number, line in enumerate(text.splitlines(), start=1) if line.strip(f' "{_SEPARATORS}')]
    lines = [(number, line) for number, line in lines if not _COMMENT.match(line)]
    if not 2 <= len(lines) <= MAX_FRAMES:
        raise DohyoError(f"{path} needs from 2 to {MAX_FRAMES:,} rows, one for each frame.")
    separator = next((each for each in _SEPARATORS if each in lines[1][1].strip()), " ")
    top = _cells(path, *lines[0], separator)
    has_names = not any(re.match(r"[-+.\d]", cell) for cell in top)
    header = top if has_names else []
    rows = _rows(path, lines[1:] if has_names or _counts_columns(top) else lines, separator)
    if (np.diff(rows[:, 0]) == 1).all():  # These number the frames, since no root moves exactly 1 m in each.
        header = header[1:] if len(header) == rows.shape[1] else header
        rows = rows[:, 1:]
    order = "".join(name[-1:] for name in header[3:7]).lower()
    stated = order if order in ("xyzw", "wxyz") else ""
    return Recording(fps or CSV_RATE, rows, joint_names=tuple(header[7:]), quaternion=stated)


def _counts_columns(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 and so on, which is the header that pandas writes by default."""
    return all(cell == str(index) for index, cell in enumerate(filter(None, cells)))


def _rows(path: Path, lines: list[tuple[int, str]], separator: str) -> np.ndarray:
    width = len(_cells(path, *lines[0], separator))
    rows = []
    for number, line in lines:
        if len(cells := _cells(path, number, line, separator)) != width:
            raise DohyoError(f"{path}: line {number} has {len(cells)} values, and line {lines[0][0]} has {width}.")
        rows.append(np.array(numbers.parse(cells, f"{path}, line {number}")))
    return np.array(rows)


def _cells(path: Path, number: int, line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.rstrip(f" {separator}")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise DohyoError(f"{path}, line {number}: {error}.") from None
    # Spreadsheets separate with semicolons where the decimal mark is a comma.
    return [cell.strip().replace(",", ".") if separator == ";" else cell.strip() for cell in cells]


def is_gmr(content: Any) -> bool:
    return isinstance(content, dict) and "dof_pos" in content


def from_gmr(path: Path, content: Mapping[str, Any]) -> Recording:
    position = numbers.array(path, content, "root_pos", (None, 3))
    turn = numbers.array(path, content, "root_rot", (len(position), 4))
    angles = numbers.array(path, content, "dof_pos", (len(position), None))
    return Recording(numbers.rate(path, content, "fps"), np.hstack([position, turn, angles]), "xyzw")


def read_npz(path: Path) -> Recording:
    """The first body is the root. Neither tool names the joints, but some that have adopted the format do."""
    content = numbers.read_npz(path, ("fps", "joint_pos", "body_pos_w", "body_quat_w", "joint_names"))
    angles = numbers.array(path, content, "joint_pos", (None, None))
    positions = numbers.array(path, content, "body_pos_w", (len(angles), None, 3))
    turns = numbers.array(path, content, "body_quat_w", (*positions.shape[:2], 4))
    names = tuple(str(name) for name in np.ravel(content.get("joint_names", ())))
    rows = np.hstack([positions[:, 0], turns[:, 0], angles])
    return Recording(numbers.rate(path, content, "fps"), rows, "wxyz", names, positions)
