"""One writer for each run."""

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
    """Keeps this machine's other trainers out. The system frees the lock when its holder dies, however it does."""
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
        # A mistake that stopped the run from starting leaves no folder behind.
        with contextlib.suppress(OSError):
            if made and [path.name for path in directory.iterdir()] == [".lock"]:
                Path(lock.lock_file).unlink()
                for path in made:
                    path.rmdir()
        lock.release()


class Claim:
    """Where no lock reaches, as in a bucket or on a Drive, the newest trainer takes the run and the older one stops.

    A lock file wouldn't do there: a machine that was taken away can't free it.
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
