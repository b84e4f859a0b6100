"""Reads Acclaim's format, as in the CMU database: a skeleton in an ASF file, and its motion in an AMC file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from arena.motion import bvh, numbers
from arena.motion.bvh import Bvh
from arena.motion.clip import MAX_FRAMES
from arena.utils.errors import DohyoError

RATE = 120.0
"""The frame rate of most of CMU's captures. The files don't state one."""
_CHANNELS = ("tx", "ty", "tz", "rx", "ry", "rz")
Lines = list[tuple[int, list[str]]]
"""The number and the words of each line."""


class _Bone(NamedTuple):
    axes: Rotation
    """The frame in which its rotations are given."""
    channels: list[str]
    vector: np.ndarray
    """The offset from its start to its end, at rest. The root's is zero."""


def skeleton_beside(path: Path) -> Path:
    """Finds the ASF file with the AMC file's name, or with its subject's as in `09_06.amc`, or else the only one."""
    path.stat()
    beside = {file.stem.lower(): file for file in path.parent.iterdir() if file.suffix.lower() == ".asf"}
    for stem in (path.stem.lower(), re.split(r"[-_]", path.stem.lower())[0], *(beside if len(beside) == 1 else ())):
        if stem in beside:
            return beside[stem]
    raise DohyoError(f"{path} needs its skeleton. Name the ASF file with --skeleton, or with `skeleton` in a data set.")


def wrists(content: Bvh) -> dict[str, str]:
    """Names the joints of the forearms and hands if the rig is CMU's, whose `wrist` is the forearm's second half."""
    bones = {"forearm": "radius", "hand": "hand"}
    joints = {f"{side}_{part}": side[0] + bone for side in ("left", "right") for part, bone in bones.items()}
    return joints if set(joints.values()) <= {joint.name for joint in content.joints} else {}


def read(path: Path, skeleton: Path, fps: float | None) -> Bvh:
    sections = _sections(skeleton)
    is_in_degrees = not any(words[:2] == ["angle", "rad"] for _, words in sections.get(":units", []))
    bones = _bones(skeleton, sections, is_in_degrees)
    parents = _parents(skeleton, sections[":hierarchy"], bones)
    values, is_in_degrees = _frames(path, {name: bones[name] for name in parents}, is_in_degrees)
    names = list(parents)
    joints = [(name, names.index(up) if up else -1, bones[up or name].vector) for name, up in parents.items()]
    turns = []
    for name in names:
        turn = Rotation.identity(len(values["root"]))
        for channel, column in zip(bones[name].channels, values[name].T, strict=True):
            if channel.startswith("r"):
                turn = Rotation.from_euler(channel[1], column[:, None], degrees=is_in_degrees) * turn
        turns.append(bones[name].axes * turn * bones[name].axes.inv())
    moves = dict(zip(bones["root"].channels, values["root"].T, strict=True))
    root = np.column_stack([moves.get(channel, np.zeros(len(values["root"]))) for channel in _CHANNELS[:3]])
    return bvh.assemble(joints, fps or RATE, root, turns)


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    text = numbers.read_bytes(path).decode("utf-8-sig", errors="replace").replace(bvh.END_OF_FILE, "")
    for number, line in enumerate(text.lower().splitlines(), start=1):
        if words := line.partition("#")[0].split():
            yield number, words


def _sections(path: Path) -> dict[str, Lines]:
    sections: dict[str, Lines] = {}
    lines: Lines = []
    for number, words in _lines(path):
        if words[0].startswith(":"):
            lines = sections.setdefault(words[0], [])
        else:
            lines.append((number, words))
    if missing := [name for name in (":root", ":bonedata", ":hierarchy") if not sections.get(name)]:
        raise DohyoError(f"{path} has no section {missing[0]}. Is it an ASF file, and is it whole?")
    return sections


def _bones(path: Path, sections: dict[str, Lines], is_in_degrees: bool) -> dict[str, _Bone]:
    blocks: list[Lines] = []
    for line in sections[":bonedata"]:
        if line[1][0] == "begin" or not blocks:
            blocks.append([])
        blocks[-1].append(line)
    if len(blocks) > bvh.MAX_JOINTS:
        raise DohyoError(f"{path} has more than {bvh.MAX_JOINTS:,} bones, the limit for a skeleton.")

    def bone(lines: Lines, is_root: bool = False) -> tuple[str, _Bone]:
        fields = {words[0]: words[1:] for _, words in lines}
        where = f"{path}, the bone from line {lines[0][0]}"
        if is_root:
            axis = fields.get("orientation", ["0"] * 3) + fields.get("axis", ["xyz"])
            fields = {"name": ["root"], "direction": ["0"] * 3, "length": ["0"], "dof": fields.get("order", [])}
            fields["axis"] = axis
        for key, count in {"name": 1, "direction": 3, "length": 1, "axis": 4}.items():
            if len(fields.get(key, [])) != count:
                raise DohyoError(f"{where}: it needs a line `{key}` with {count} values.")
        *angles, order = fields["axis"]
        channels = fields.get("dof", [])
        if sorted(order) != list("xyz") or not set(channels) <= set(_CHANNELS if is_root else _CHANNELS[3:]):
            raise DohyoError(f"{where}: its axis needs an order such as XYZ, and its dof can be rx, ry and rz.")
        by_axis = dict(zip("xyz", numbers.parse(angles, where), strict=True))
        axes = Rotation.from_euler(order, [by_axis[letter] for letter in order], degrees=is_in_degrees)
        *direction, length = numbers.parse(fields["direction"] + fields["length"], where)
        return fields["name"][0], _Bone(axes, channels, length * np.array(direction))

    return dict([bone(sections[":root"], is_root=True), *map(bone, blocks)])


def _parents(path: Path, lines: Lines, bones: dict[str, _Bone]) -> dict[str, str]:
    """Returns each bone's parent, in an order in which a bone comes after its parent."""
    children: dict[str, list[str]] = {}
    for number, words in lines:
        if words[0] not in ("begin", "end"):
            if unknown := [name for name in words if name not in bones]:
                raise DohyoError(f"{path}, line {number}: there is no bone {unknown[0][:40]!r}.")
            children.setdefault(words[0], []).extend(words[1:])
    parents = {"root": ""}
    waiting = ["root"]
    while waiting:
        for child in children.get(parent := waiting.pop(), []):
            if child in parents:
                raise DohyoError(f"{path}: the bone {child!r} is in its hierarchy twice.")
            parents[child] = parent
            waiting.append(child)
    return parents


def _frames(path: Path, bones: dict[str, _Bone], is_in_degrees: bool) -> tuple[dict[str, np.ndarray], bool]:
    """Returns the values of each bone's channels in every frame, and whether their angles are in degrees."""
    frames: list[dict[str, list[float]]] = []
    for number, (name, *words) in _lines(path):
        where = f"{path}, line {number}"
        if name.startswith(":"):
            is_in_degrees = {":degrees": True, ":radians": False}.get(name, is_in_degrees)
        elif name.isdecimal() and not words:
            frames.append({})
            if len(frames) > MAX_FRAMES:
                raise DohyoError(f"{path} has more than {MAX_FRAMES:,} frames, the limit for a motion. Split it.")
        elif not frames or name not in bones or name in frames[-1] or len(words) != len(bones[name].channels):
            raise DohyoError(
                f"{where}: expected a frame's number, or another bone of the skeleton with a value for each of its"
                f" channels, not {' '.join([name, *words])[:60]!r}. Is it cut off, or is its ASF file another one?"
            )
        else:
            frames[-1][name] = numbers.parse(words, where)
    if len(frames) < 2:
        raise DohyoError(f"{path} needs at least 2 frames.")
    for number, frame in enumerate(frames, start=1):
        if missing := [name for name, bone in bones.items() if bone.channels and name not in frame]:
            raise DohyoError(f"{path}: frame {number} has no values for {missing[0]!r}. Is it cut off?")
    return {name: np.array([frame.get(name, []) for frame in frames]) for name in bones}, is_in_degrees
