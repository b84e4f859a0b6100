"""Stores the whole training state as one Orbax checkpoint, and verifies it when it is written and when it is read."""

import json
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from arena.utils.errors import DohyoError
from selfplay.utils import hosts
from selfplay.utils.files import make_folder, sync, write_failure, write_whole

FORMAT = 1
MANIFEST = "dohyo.json"
_ZERO_IF_ABSENT = ("benches:sides_swapped",)  # Early checkpoints lack these arrays, and were trained as if with zeros.
T = TypeVar("T")


class Checkpoint(NamedTuple):
    """The state's arrays, by their path in it. They are read onto the host, so any number of devices can use them."""

    step: int
    wall_seconds: float
    arrays: dict[str, Any]

    @classmethod
    def of(cls, state: Any, step: int, wall_seconds: float) -> "Checkpoint":
        # Orbax refuses empty arrays, and MJX's data has many.
        return cls(step, wall_seconds, {name: leaf for name, leaf in _named(state).items() if leaf.size})

    def state(self, like: T) -> T:
        """Rebuilds the state. `like` must have the same structure and shapes."""
        leaves = _named(like)
        optional = {name: leaf for name, leaf in leaves.items() if not leaf.size or name.endswith(_ZERO_IF_ABSENT)}
        arrays = {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in optional.items()} | self.arrays
        for name, leaf in leaves.items():
            array = arrays.get(name)
            if array is None or (array.shape, array.dtype) != (leaf.shape, leaf.dtype):
                raise DohyoError(
                    f"The checkpoint at step {self.step} doesn't fit this run's config: {name} differs."
                    " Was config.json, the task or the agent changed?"
                )
        return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in leaves])


def write(path: Path, checkpoint: Checkpoint, shared: bool) -> None:
    """Writes a checkpoint. Every host must call this.

    If `shared`, all hosts can see `path`, and each writes its own shards. Otherwise the first host writes everything.
    """
    whole = hosts.gather(checkpoint.arrays)
    together = shared and hosts.are_several()
    if hosts.is_first():
        make_folder(path.parent)
        _check_room(path.parent, sum(array.nbytes for array in whole.values()))
    try:
        if together or hosts.is_first():
            with _checkpointer(path, together) as checkpointer:
                checkpointer.save(path, checkpoint.arrays if together else whole)
        if not hosts.is_first():
            return
        written = _read_arrays(path, list(whole))
    except Exception as error:  # TensorStore raises ValueErrors, and Orbax raises many kinds.
        raise write_failure(path, str(error).partition(" [")[0][-300:]) from error
    if any(written[name].tobytes() != array.tobytes() for name, array in whole.items()):
        raise write_failure(path, "it reads back changed")
    checksums = {}
    for entry in sorted(path.rglob("*")):
        sync(entry)
        if entry.is_file():
            checksums[entry.relative_to(path).as_posix()] = zlib.crc32(entry.read_bytes())
    manifest = {"format": FORMAT, "step": checkpoint.step, "wall_seconds": checkpoint.wall_seconds}
    write_whole(path / MANIFEST, json.dumps(manifest | {"arrays": list(whole), "crc32": checksums}).encode())


class DamagedError(Exception):
    """A checkpoint's files differ from what was written."""


def read(path: Path) -> Checkpoint:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        if (version := manifest["format"]) <= FORMAT:
            step, seconds, names = (manifest[key] for key in ("step", "wall_seconds", "arrays"))
            if str(step) != path.name or not seconds >= 0:
                raise ValueError(f"{MANIFEST} doesn't describe it")
            for name, checksum in manifest["crc32"].items():
                if zlib.crc32((path / name).read_bytes()) != checksum:
                    raise ValueError(f"{name} has changed")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(error) from error
    if version > FORMAT:
        raise DohyoError(f"{path} has checkpoint format {version}, and this Dohyo reads up to {FORMAT}. Upgrade it.")
    return Checkpoint(step, seconds, _read_arrays(path, names))


def _named(state: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":").replace("/", ":"): leaf for path, leaf in leaves}


def _check_room(directory: Path, size: int) -> None:
    """Tests that `size` bytes fit. A full disk then gives one plain error, and not dozens from Orbax's threads."""
    with tempfile.TemporaryFile(dir=directory) as probe:
        for _ in range(size // 2**20 + 2):
            probe.write(bytes(2**20))


def _checkpointer(path: Path, together: bool) -> Any:
    import orbax.checkpoint as ocp  # This import takes seconds, so it waits until a checkpoint is needed.

    own = jax.process_index()
    alone = {} if together else {"primary_host": own, "active_processes": {own}}
    options = ocp.options.MultiprocessingOptions(**alone)
    # Orbax joins the parts of its compact format with a glob, which silently fails if the path contains a [.
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt="[" not in str(path), multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)


def _read_arrays(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    import orbax.checkpoint as ocp

    on_host = {name: ocp.RestoreArgs(restore_type=np.ndarray) for name in names}
    with _checkpointer(path, together=False) as checkpointer:
        return {name: np.asarray(leaf) for name, leaf in checkpointer.restore(path, restore_args=on_host).items()}
