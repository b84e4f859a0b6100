"""The whole training state, in Orbax checkpoints that are checked when they are written and when they are read."""

import json
import logging
import os
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from arena.errors import DohyoError
from selfplay.files import write_failure, write_whole, writing

FORMAT = 1
T = TypeVar("T")
_MANIFEST = "dohyo.json"
_log = logging.getLogger("dohyo")


class Checkpoint(NamedTuple):
    """Arrays by their path in the state. They are host arrays, so any number of devices can take them up."""

    step: int
    wall_seconds: float
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, state: Any, step: int, wall_seconds: float) -> "Checkpoint":
        return cls(step, wall_seconds, {name: np.asarray(leaf) for name, leaf in _named(state).items()})

    def state(self, like: T) -> T:
        """The state, given one with the same structure and shapes."""
        leaves = _named(like)
        for name, leaf in leaves.items():
            array = self.arrays.get(name)
            if array is None or (array.shape, array.dtype) != (leaf.shape, leaf.dtype):
                raise DohyoError(
                    f"The checkpoint at step {self.step} doesn't fit this run's config: {name} differs."
                    " Was config.json, the task or the agent changed?"
                )
        return jax.tree.unflatten(jax.tree.structure(like), [self.arrays[name] for name in leaves])


class Checkpoints:
    """A folder with a checkpoint for each step. One that has a step's name is complete."""

    def __init__(self, directory: Path, keep: int) -> None:
        self._directory, self._keep = directory, keep

    def save(self, checkpoint: Checkpoint) -> None:
        """Returns once the checkpoint is on disk and has been read back. Only then do older ones go."""
        path = self._directory / str(checkpoint.step)
        draft = path.with_suffix(".draft-tmp")
        self._sweep()
        try:
            with writing(path):
                self._directory.mkdir(exist_ok=True)
                _check_room(self._directory, sum(array.nbytes for array in checkpoint.arrays.values()))
                _write(draft, checkpoint)
                draft.rename(path)
                for step in self._steps()[: -self._keep]:
                    # Renamed first, so that a kill can't leave half a checkpoint under a good name.
                    (self._directory / str(step)).rename(self._directory / f"{step}.expired-tmp")
        finally:
            self._sweep()

    def restore(self) -> Checkpoint | None:
        """The newest sound checkpoint, or None if there has been none. Damaged ones after it are set aside."""
        damaged: list[Path] = []
        for step in reversed(self._steps()):
            path = self._directory / str(step)
            try:
                manifest = _checked_manifest(path)
            except DohyoError:
                raise
            except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                _log.warning("The checkpoint at step %d is damaged: %s.", step, error)
                damaged.append(path)
                continue
            for bad in damaged:
                with writing(bad):
                    aside = bad.replace(tempfile.mkdtemp(prefix=f"{bad.name}.damaged-", dir=self._directory))
                _log.warning("Falling back to step %d. The damaged checkpoint is kept as %s.", step, aside)
            return Checkpoint(step, manifest["wall_seconds"], _read_arrays(path))
        if damaged:
            raise DohyoError(
                f"Every checkpoint in {self._directory} is damaged. Restore one, or carry the policy into a new run"
                " with --init_from and another --workdir."
            )
        return None

    def _steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._directory.glob("*") if path.name.isdecimal())

    def _sweep(self) -> None:
        """Removes what an unfinished save or deletion left."""
        for path in self._directory.glob("[0-9]*.*-tmp"):
            shutil.rmtree(path, ignore_errors=True)


def _named(state: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":").replace("/", ":"): leaf for path, leaf in leaves}


def _check_room(directory: Path, size: int) -> None:
    """Meets a full disk or a quota here, with one plain error, and not in Orbax's threads with dozens."""
    with tempfile.TemporaryFile(dir=directory) as probe:
        for _ in range(size // 2**20 + 2):
            probe.write(bytes(2**20))


def _write(path: Path, checkpoint: Checkpoint) -> None:
    # Orbax joins the parts of its compact format through a glob, which a [ in the path silently defeats.
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt="[" not in str(path))
    try:
        with ocp.Checkpointer(handler) as checkpointer:
            checkpointer.save(path, checkpoint.arrays)
        written = _read_arrays(path)
    except Exception as error:  # TensorStore's failures are ValueErrors, and Orbax's are of many kinds
        raise write_failure(path, str(error).partition(" [")[0][-300:]) from error
    if any(written[name].tobytes() != array.tobytes() for name, array in checkpoint.arrays.items()):
        raise write_failure(path, "it reads back changed")
    checksums = {}
    for file in filter(Path.is_file, sorted(path.rglob("*"))):
        with file.open("rb") as content:
            os.fsync(content.fileno())
            checksums[file.relative_to(path).as_posix()] = zlib.crc32(content.read())
    manifest = {"format": FORMAT, "step": checkpoint.step, "wall_seconds": checkpoint.wall_seconds, "crc32": checksums}
    write_whole(path / _MANIFEST, json.dumps(manifest).encode())


def _checked_manifest(path: Path) -> dict[str, Any]:
    manifest = json.loads((path / _MANIFEST).read_bytes())
    if (version := manifest["format"]) > FORMAT:
        raise DohyoError(f"{path} has checkpoint format {version}, and this Dohyo reads up to {FORMAT}. Upgrade it.")
    if str(manifest["step"]) != path.name or not manifest["wall_seconds"] >= 0:
        raise ValueError(f"{_MANIFEST} doesn't describe it")
    for name, checksum in manifest["crc32"].items():
        if zlib.crc32((path / name).read_bytes()) != checksum:
            raise ValueError(f"{name} has changed")
    return manifest


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
        return {name: np.asarray(leaf) for name, leaf in checkpointer.restore(path).items()}
