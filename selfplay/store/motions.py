"""Keeps copies of a run's motion clips, so that it can resume and play after the originals have moved."""

import functools
import hashlib
import tempfile
from pathlib import Path

from arena.mdp.protocol import Task
from arena.motion import clip
from selfplay.store.folder import RunFolder
from selfplay.utils.files import in_bucket, reaching


def keep(folder: RunFolder, stage: int, task: Task) -> None:
    if task.clips:
        folder.write(folder.motion(stage), clip.encode(task.clips))


def kept(folder: RunFolder, stage: int) -> str | None:
    """The path of the run's copy of a stage's clips, or None if there is no copy."""
    with reaching(path := folder.motion(stage)):
        if not path.exists():
            return None
        if in_bucket(path):  # Tasks can read only from a local disk.
            content = path.read_bytes()
            path = Path(_scratch().name, f"{hashlib.sha256(content).hexdigest()}.npz")
            path.write_bytes(content)
    return str(path)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dohyo-")
