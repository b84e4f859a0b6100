"""Makes sure that only one process writes to a run."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

import filelock

from arena.utils.errors import DohyoError
from selfplay.utils import hosts
from selfplay.utils.files import in_bucket, make_folder, reaching, write_whole, writing


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keeps other processes on this machine out of the folder. The system frees the lock when its holder dies."""
    if in_bucket(directory) or not hosts.is_first():
        yield
        return
    lock = filelock.FileLock(directory / ".lock")
    with writing(directory):
        made = [path for path in (directory, *directory.parents) if not path.exists()]
        make_folder(directory)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise DohyoError(
                f"Another process is working in {directory}. Stop it, or choose another --workdir."
            ) from None
    try:
        yield
    finally:
        # If a mistake stopped the run from starting, no folder is left behind.
        with contextlib.suppress(OSError):
            if made and [path.name for path in directory.iterdir()] == [".lock"]:
                Path(lock.lock_file).unlink()
                for path in made:
                    path.rmdir()
        lock.release()


class Claim:
    """Guards a run where locks don't work, as in a bucket or on Google Drive.

    The newest process takes over the run, and the older one stops. A lock file would not do, because a machine that has
    been shut down can't free it.
    """

    def __init__(self, directory: Path) -> None:
        self._file = directory / ".owner"
        self._token = secrets.token_hex(16).encode()

    def take(self) -> None:
        if hosts.is_first():
            write_whole(self._file, self._token)

    def check(self) -> None:
        with contextlib.suppress(FileNotFoundError), reaching(self._file):
            if hosts.is_first() and self._file.read_bytes() != self._token:
                raise DohyoError(f"Another process has taken over the run in {self._file.parent}, so this one stops.")
