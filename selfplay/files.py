"""Writing files so that a crash or a full disk leaves the old version whole."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from arena.errors import DohyoError

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def write_failure(path: Path, cause: object) -> DohyoError:
    return DohyoError(f"Can't write {path}: {cause}. What was saved before is intact: mend this, and run it again.")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error for the user."""
    try:
        yield
    except OSError as error:
        raise write_failure(path, error.strerror or error) from error


def write_whole(path: Path, content: bytes) -> None:
    """Writes all of `content` to `path`, or nothing."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
