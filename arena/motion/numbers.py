"""Takes text, arrays and frame rates from users' motion files, with errors that name what is wrong."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arena.motion.clip import MAX_FRAMES, RATES
from arena.utils import archives
from arena.utils.errors import DohyoError

MAX_BYTES = 2**29
_LARGEST = 1e9


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise DohyoError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for its format. Split it.")
    return path.read_bytes()


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DohyoError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None


def npz_keys(path: Path) -> set[str]:
    with archives.explaining_damage(path, "clip"), zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()}


def read_npz(path: Path, keys: Sequence[str]) -> dict[str, np.ndarray]:
    """Returns those of the entries that the archive has. The others may be pickles, and are never opened."""
    with archives.explaining_damage(path, "motion", MemoryError), np.load(path, allow_pickle=False) as archive:
        members = [each for each in archive.zip.infolist() if each.filename.removesuffix(".npy") in keys]
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise DohyoError(f"{path} unpacks to more than {MAX_BYTES >> 20} MiB, the limit for its format. Split it.")
        return {key: archive[key] for key in keys if key in archive}


def parse(words: Sequence[str], where: str) -> list[float]:
    values = []
    for word in words:
        try:
            values.append(float(word))
        except ValueError:
            values.append(np.nan)
        if not abs(values[-1]) < _LARGEST:
            raise DohyoError(f"{where}: expected a number such as -0.25, not {word[:40]!r}.")
    return values


def array(path: Path, content: Mapping[str, Any], key: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """Returns an entry that has a row for each frame. In `shape`, None stands for any size."""
    values = _floats(path, content, key)
    wanted = tuple(own if size is None else size for size, own in zip(shape, values.shape, strict=False))
    if values.ndim != len(shape) or values.shape != wanted or not values.size:
        shown = ", ".join("any" if size is None else str(size) for size in shape)
        raise DohyoError(f"{path}: {key} must have the shape ({shown}), and it has {values.shape}.")
    if not 2 <= len(values) <= MAX_FRAMES:
        raise DohyoError(f"{path} needs from 2 to {MAX_FRAMES:,} frames, and it has {len(values):,}.")
    if len(bad := np.argwhere(~(np.abs(values) < _LARGEST))):
        raise DohyoError(f"{path}: frame {bad[0, 0] + 1} of {key} holds {values[tuple(bad[0])]}.")
    return values


def rate(path: Path, content: Mapping[str, Any], key: str) -> float:
    values = _floats(path, content, key)
    if values.size != 1 or not RATES[0] <= values.item() <= RATES[1]:
        raise DohyoError(f"{path}: {key} must be one number from {RATES[0]:g} to {RATES[1]:g}.")
    return values.item()


def _floats(path: Path, content: Mapping[str, Any], key: str) -> np.ndarray:
    if key not in content:
        raise DohyoError(f"{path} has no entry {key!r}.")
    try:
        return np.array(content[key], float)
    except (ValueError, TypeError, OverflowError):
        raise DohyoError(f"{path}: {key} is not an array of numbers.") from None
