"""Reads the BVH format, which has a tree of joints and, for each frame, a row of their channels' values."""

import codecs
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from arena.motion.clip import MAX_FRAMES, RATES
from arena.utils.errors import DohyoError

MAX_JOINTS = 2_000
MAX_VALUES = 400_000_000
END_OF_FILE = "\x1a"
"""The character Ctrl-Z, with which some DOS and Windows tools end a text file."""
_LONGEST_LINE = 2**20
_CHANNEL = re.compile(r"([xyz])(position|rotation|scale)")
_log = logging.getLogger("dohyo")


class Joint(NamedTuple):
    name: str
    """The joint's name, which is empty for an end site."""
    parent: int
    offset: np.ndarray
    channels: dict[str, int]
    """The column of each channel, by a name such as `xrotation`, in the file's order."""


class Placed(NamedTuple):
    """A joint's position and rotation in every frame, in the file's own axes and units."""

    position: Float[np.ndarray, "frames 3"]
    rotation: Rotation


class Bvh(NamedTuple):
    joints: list[Joint]
    """The joints, in an order in which each comes after its parent."""
    fps: float
    values: Float[np.ndarray, "frames channels"]

    def lineage(self, joint: int) -> list[int]:
        """Returns the joint, its parent, and so on up to the root."""
        line = [joint]
        while (parent := self.joints[line[-1]].parent) >= 0:
            line.append(parent)
        return line

    def place(self, wanted: Iterable[int]) -> dict[int, Placed]:
        """Computes the positions and rotations of those joints and their ancestors, in every frame."""
        placed = {-1: Placed(np.zeros((len(self.values), 3)), Rotation.identity(len(self.values)))}
        for index in sorted({above for joint in wanted for above in self.lineage(joint)}):
            joint = self.joints[index]
            position, rotation = placed[joint.parent]
            placed[index] = Placed(position + rotation.apply(self._shift(joint)), self._turned(rotation, joint))
        return placed

    def _shift(self, joint: Joint) -> np.ndarray:
        shift = np.zeros((len(self.values), 3))
        columns = [joint.channels.get(f"{x}position") for x in "xyz"]
        for axis, column in enumerate(columns):
            shift[:, axis] = 0 if column is None else self.values[:, column]
        # Most programs put the whole offset in the position channels. Some put only the difference from OFFSET there.
        is_whole = np.median(np.linalg.norm(shift, axis=1)) > np.linalg.norm(joint.offset) / 2
        return shift + joint.offset * [not is_whole or column is None for column in columns]

    def _turned(self, rotation: Rotation, joint: Joint) -> Rotation:
        for name, column in joint.channels.items():
            if name.endswith("rotation"):
                vector = np.radians(self.values[:, column, None], dtype=float) * np.eye(3)["xyz".index(name[0])]
                rotation = rotation * Rotation.from_rotvec(vector)
        return rotation


def assemble(
    joints: Sequence[tuple[str, int, ArrayLike]], fps: float, root: np.ndarray, turns: Sequence[Rotation]
) -> Bvh:
    """Puts a motion from another format into this form.

    Each joint has a name, a parent, an offset and its rotations relative to that parent. `root` is the first's path.
    """
    built = []
    for index, (name, parent, offset) in enumerate(joints):
        channels = {} if index else {f"{axis}position": column for column, axis in enumerate("xyz")}
        channels |= {f"{axis}rotation": 3 * index + column for column, axis in enumerate("zxy", start=3)}
        built.append(Joint(name, parent, np.array(offset, float), channels))
    angles = [turn.as_euler("ZXY", degrees=True, suppress_warnings=True) for turn in turns]
    return Bvh(built, fps, np.hstack([root, *angles]))


def read(path: Path) -> Bvh:
    with path.open("rb") as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with path.open(encoding="utf-16" if is_wide else "utf-8-sig", errors="replace") as text:
        return _Parser(path, iter(lambda: text.readline(_LONGEST_LINE), "")).parse()


class _Parser:
    def __init__(self, path: Path, lines: Iterator[str]) -> None:
        self._path = path
        self._line = 1
        self._columns = 0
        self._lines = self._counted(lines)
        self._words = (word for line in self._lines for word in re.findall(r"[{}]|[^\s{}]+", line))

    def parse(self) -> Bvh:
        self._expect("HIERARCHY")
        joints = self._hierarchy()
        frames = self._labelled("Frames:")
        if not frames.is_integer() or frames < 2:
            raise self._error(f"a motion needs a whole number of frames, and at least 2, not {frames:g}")
        self._check_size(frames)
        seconds = self._labelled("Frame Time:")
        if not 1 / RATES[1] <= seconds <= 1 / RATES[0]:
            raise self._error(f"the frame time must be from {1 / RATES[1]:g} to {1 / RATES[0]:g} s, not {seconds:g}")
        return Bvh(joints, 1 / seconds, self._frames(int(frames)))

    def _hierarchy(self) -> list[Joint]:
        joints: list[Joint] = []
        inside = -1
        while (word := (written := self._word("MOTION")).upper()) != "MOTION" or inside >= 0 or not joints:
            if word in ("ROOT", "JOINT", "END"):
                name = " ".join(itertools.takewhile(lambda word: word != "{", self._words))
                joints.append(Joint("" if word == "END" else name, inside, np.zeros(3), {}))
                inside = len(joints) - 1
                if len(joints) > MAX_JOINTS:
                    raise self._error(f"a skeleton has at most {MAX_JOINTS:,} joints")
            elif inside >= 0 and word == "OFFSET":
                joints[inside].offset[:] = [self._number(self._word("an offset")) for _ in range(3)]
            elif inside >= 0 and word == "CHANNELS":
                self._channels(joints[inside])
            elif inside >= 0 and word == "}":
                inside = joints[inside].parent
            else:
                raise self._error(
                    f"expected {'JOINT, OFFSET, CHANNELS or }' if inside >= 0 else 'ROOT'}, not {written[:40]!r}"
                )
        return joints

    def _channels(self, joint: Joint) -> None:
        for _ in range(int(self._number(self._word("a count of channels")))):
            if not _CHANNEL.fullmatch(name := self._word("a channel").lower()) or name in joint.channels:
                raise self._error(f"expected another channel, such as Xrotation, not {name[:40]!r}")
            joint.channels[name] = self._columns
            self._columns += 1

    def _frames(self, stated: int) -> np.ndarray:
        """Reads every row. Some programs state the last frame's index, which is one less than the number of frames."""
        values = np.empty((stated + 1, self._columns), np.float32)
        rows = 0
        for words in filter(None, map(str.split, self._lines)):
            if len(words) != self._columns:
                raise self._error(f"a frame has {self._columns} numbers, and this has {len(words)}. Is it cut off?")
            self._check_size(rows + 1)
            if rows == len(values):
                values = np.concatenate([values, np.empty_like(values)])
            try:
                row = np.array(words, float)
            except ValueError:
                row = np.full(1, np.nan)
            values[rows] = row if np.abs(row).max() < 1e9 else [self._number(word) for word in words]
            rows += 1
        if rows < stated:
            raise self._error(f"the file is cut off after {rows:,} of its {stated:,} frames")
        if rows > stated + 1:
            _log.warning("%s states %d frames but has %d. All of them are read.", self._path, stated, rows)
        return values[:rows]

    def _check_size(self, frames: float) -> None:
        if frames > MAX_FRAMES or frames * self._columns > MAX_VALUES:
            raise self._error(f"the limits are {MAX_FRAMES:,} frames and {MAX_VALUES:,} values. Split the file")

    def _labelled(self, label: str) -> float:
        """Reads the number after a label, with any spacing in or between the two."""
        text = ""
        wanted = label.replace(" ", "").upper()
        while wanted.startswith(text.upper()):
            text += self._word(label)
        if not text.upper().startswith(wanted):
            raise self._error(f"expected {label!r}, not {text[:40]!r}")
        return self._number(text[len(wanted) :])

    def _number(self, word: str) -> float:
        try:
            if abs(number := float(word)) < 1e9:
                return number
        except ValueError:
            pass
        raise self._error(f"expected a number, not {word[:40]!r}")

    def _expect(self, keyword: str) -> None:
        if (word := self._word(keyword)).upper() != keyword:
            raise self._error(f"expected {keyword}, not {word[:40]!r}. Is it a BVH file?")

    def _word(self, wanted: str) -> str:
        if (word := next(self._words, None)) is None:
            raise self._error(f"the file is cut off before {wanted}")
        return word

    def _counted(self, lines: Iterator[str]) -> Iterator[str]:
        for self._line, line in enumerate(lines, start=1):
            yield line.replace(END_OF_FILE, " ")

    def _error(self, reason: str) -> DohyoError:
        return DohyoError(f"{self._path}, line {self._line}: {reason}{'.' * (reason[-1] != '?')}")
