"""The whole training state, in Orbax checkpoints that are checked when they are read."""

import logging
import re
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from arena.errors import DohyoError
from selfplay.files import write_failure, writing

FORMAT = 1
T = TypeVar("T")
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
            if name not in self.arrays or (self.arrays[name].shape, self.arrays[name].dtype) != (
                leaf.shape,
                leaf.dtype,
            ):
                raise DohyoError(
                    f"The checkpoint at step {self.step} doesn't fit this run's config: {name} differs."
                    " Was config.json, the task or the agent changed?"
                )
        return jax.tree.unflatten(jax.tree.structure(like), [self.arrays[name] for name in leaves])


class Checkpoints:
    def __init__(self, directory: Path, keep: int) -> None:
        self._directory, self._keep = directory, keep

    def save(self, checkpoint: Checkpoint) -> None:
        """Returns once the checkpoint has been read back whole. Only then do older ones go."""
        path = self._directory / str(checkpoint.step)
        tree = checkpoint.arrays | {
            "step": np.array(checkpoint.step),
            "wall_seconds": np.array(checkpoint.wall_seconds),
        }
        tree |= {"format": np.array(FORMAT)}
        try:
            # Orbax joins its compact format's parts through a glob, which a [ in the path silently defeats.
            with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt="[" not in str(path))) as checkpointer:
                checkpointer.save(path, tree | {"checksum": np.array(_checksum(tree))})
            _read(path)
        except Exception as error:  # TensorStore reports a full disk as a ValueError
            self._sweep()
            raise write_failure(path, _cause(error)) from error
        with writing(self._directory):
            for step in self._steps()[: -self._keep]:
                # Renamed first, so that a kill can't leave half a checkpoint under a good name.
                (self._directory / str(step)).rename(self._directory / f"{step}.expired-tmp")
        self._sweep()

    def restore(self) -> Checkpoint | None:
        """The newest sound checkpoint, or None if there has been none. Damaged ones after it are set aside."""
        self._sweep()
        damaged: list[Path] = []
        for step in reversed(self._steps()):
            path = self._directory / str(step)
            try:
                checkpoint = _read(path)
            except DohyoError:
                raise
            except Exception as error:  # Orbax and TensorStore raise many kinds
                _log.warning("The checkpoint at step %d is damaged (%s).", step, _cause(error))
                damaged.append(path)
                continue
            for path in damaged:
                with writing(path):
                    aside = path.replace(tempfile.mkdtemp(prefix=f"{path.name}.damaged-", dir=self._directory))
                _log.warning("Falling back to step %d. The damaged checkpoint is kept as %s.", step, aside)
            return checkpoint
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
        for path in self._directory.glob("[0-9]*.*-tmp*"):
            shutil.rmtree(path, ignore_errors=True)


def _read(path: Path) -> Checkpoint:
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
        tree = {name: np.asarray(leaf) for name, leaf in checkpointer.restore(path).items()}
    if tree.pop("checksum") != _checksum(tree):
        raise ValueError("its checksum is wrong")
    if (version := int(tree.pop("format"))) > FORMAT:
        raise DohyoError(f"{path} has checkpoint format {version}, and this Dohyo reads up to {FORMAT}. Upgrade it.")
    return Checkpoint(int(tree.pop("step")), float(tree.pop("wall_seconds")), tree)


def _named(state: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":").replace("/", ":"): leaf for path, leaf in leaves}


def _checksum(tree: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(tree):
        checksum = zlib.crc32(name.encode() + tree[name].tobytes(), checksum)
    return checksum


def _cause(error: BaseException) -> str:
    """The gist of an error. TensorStore's run to a screenful, with the system's own words in the middle."""
    while error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    system = re.search(r"OS error \d+: (?:E[A-Z]+ )?([^\]\[]+)", str(error))
    return (
        system[1].strip()
        if system
        else f"{type(error).__name__}: {str(error).splitlines()[0][:160] if str(error) else ''}"
    )
