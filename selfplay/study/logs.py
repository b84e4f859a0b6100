"""Logs each episode in its own HDF5 or JSON Lines file. A file gets its final name only when it is complete."""

import base64
import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from arena.utils import archives
from arena.utils.errors import DohyoError
from selfplay.study.config import LogSettings
from selfplay.utils.files import PathLike, absolute, children, write_whole, writing

KIND, FORMAT = "study episode", 1
SUFFIXES = {"hdf5": ".h5", "jsonl": ".jsonl"}
STREAMS, IMAGE = ("steps", "decisions"), "image"
_PILLOW = {"png": "PNG", "jpeg": "JPEG", "none": "BMP"}
Columns = dict[str, np.ndarray]


class Episode(NamedTuple):
    """The log of one episode of a study."""

    phase: str
    number: int
    """Episodes with the same number have the same start in every phase."""
    instruction: str
    broken: bool
    """Whether the physics failed. Such an episode is left out of the report."""
    figures: dict[str, float]
    steps: Columns
    """Columns with one row for each control step."""
    decisions: Columns
    """Columns with one row for every `repeat` control steps."""


def episode_path(workdir: Path, phase: int, number: int, settings: LogSettings) -> Path:
    return workdir / "episodes" / f"{phase:02}" / f"{number:06}{SUFFIXES[settings.format]}"


class EpisodeWriter:
    """Writes one episode's log. Rows collect in a JSON Lines file, because appending to compressed HDF5 wastes space.

    No file is held open, so a batch can have more episodes than a process can have open files.
    """

    def __init__(self, path: Path, settings: LogSettings) -> None:
        self._path = path
        self._partial = path.with_name(f".{path.stem}.rows")
        self._settings = settings
        self._buffers: dict[str, list[Mapping[str, Any]]] = {stream: [] for stream in STREAMS}
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._partial.unlink(missing_ok=True)

    def add(self, stream: str, row: Mapping[str, Any]) -> None:
        if IMAGE in row:
            picture = io.BytesIO()
            settings = self._settings
            Image.fromarray(row[IMAGE]).save(picture, _PILLOW[settings.compression], quality=settings.quality)
            row = {**row, IMAGE: picture.getvalue()}
        self._buffers[stream].append(row)
        if sum(map(len, self._buffers.values())) >= self._settings.buffer_size:
            self._flush()

    def finish(self, phase: str, number: int, instruction: str, broken: bool, figures: dict[str, float]) -> None:
        about = {"phase": phase, "number": number, "instruction": instruction, "broken": broken, "figures": figures}
        self._flush({"kind": KIND, "format": FORMAT} | about)
        with writing(self._path):
            is_hdf5 = self._settings.format == "hdf5"
            write_whole(
                self._path, _as_hdf5(*_read_jsonl(self._partial, True)) if is_hdf5 else self._partial.read_bytes()
            )
            self._partial.unlink()

    def _flush(self, header: dict[str, Any] | None = None) -> None:
        with writing(self._path):
            _append_jsonl(self._partial, self._buffers, header)
        self._buffers = {stream: [] for stream in STREAMS}


def read_episodes(path: PathLike, images: bool = True) -> Iterator[Episode]:
    """Reads the episodes in a study's folder, by phase and then by number, or the one episode in a file.

    Only one episode is in memory at a time.
    """
    if not (place := absolute(path)).is_dir():
        yield read_episode(place, images)
        return
    if not (place / "study.json").exists():
        raise DohyoError(f"{place} is not a study's folder.")
    for phase in sorted(children(place / "episodes")):
        yield from (read_episode(file, images) for file in sorted(children(phase)) if is_episode(file))


def is_episode(file: Path) -> bool:
    return file.stem.isdecimal() and file.suffix in SUFFIXES.values()


def read_episode(path: Path, images: bool) -> Episode:
    with archives.explaining_damage(path, KIND, RuntimeError, AttributeError):
        header, streams = (_read_jsonl if path.suffix.lower() == ".jsonl" else _read_hdf5)(path, images)
        if IMAGE in (decisions := streams["decisions"]):
            pictures = (Image.open(io.BytesIO(data), formats=list(_PILLOW.values())) for data in decisions[IMAGE])
            decisions[IMAGE] = np.stack([np.asarray(picture) for picture in pictures])
        return Episode(
            *(header[key] for key in Episode._fields[:-2]), *(dict(sorted(streams[s].items())) for s in STREAMS)
        )


def _as_hdf5(header: dict[str, Any], streams: Mapping[str, Columns]) -> bytes:
    import h5py

    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.attrs["header"] = json.dumps(header)
        for stream, columns in streams.items():
            for name, rows in columns.items():
                if name == IMAGE:
                    column = file.create_dataset(f"{stream}/{name}", len(rows), h5py.vlen_dtype(np.uint8))
                    for index, data in enumerate(rows):
                        column[index] = np.frombuffer(data, np.uint8)
                else:
                    file.create_dataset(
                        f"{stream}/{name}", data=rows, compression="gzip", shuffle=True, fletcher32=True
                    )
    return buffer.getvalue()


def _read_hdf5(path: Path, images: bool) -> tuple[dict[str, Any], dict[str, Columns]]:
    import h5py

    streams: dict[str, Columns] = {stream: {} for stream in STREAMS}

    def take(key: str, node: Any) -> None:
        stream, _, name = key.partition("/")
        if isinstance(node, h5py.Dataset) and (images or name != IMAGE):
            streams[stream][name] = node[:]

    with h5py.File(path, "r") as file:
        archives.check_header(path, header := json.loads(file.attrs["header"]), KIND, FORMAT)
        file.visititems(take)
    return header, streams


def _append_jsonl(path: Path, streams: Mapping[str, list[Mapping[str, Any]]], header: dict[str, Any] | None) -> None:
    def spell(value: Any) -> Any:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else value.tolist()

    lines = [{"stream": stream, **row} for stream, rows in streams.items() for row in rows] + [header] * bool(header)
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(line, default=spell, separators=(",", ":")) + "\n" for line in lines)


def _read_jsonl(path: Path, images: bool) -> tuple[dict[str, Any], dict[str, Columns]]:
    *rows, header = (json.loads(line) for line in path.read_bytes().splitlines() if line.strip())
    archives.check_header(path, header, KIND, FORMAT)

    def column(name: str, values: list[Any]) -> Any:
        if name == IMAGE:
            return [base64.b64decode(text) for text in values]
        array = np.array(values)
        return array.astype({"b": bool, "i": np.int32, "f": np.float32}[array.dtype.kind])

    streams = {}
    for stream in STREAMS:
        own = [row for row in rows if row["stream"] == stream]
        names = [name for row in own[:1] for name in row if name != "stream" and (images or name != IMAGE)]
        streams[stream] = {name: column(name, [row[name] for row in own]) for name in names}
    return header, streams
