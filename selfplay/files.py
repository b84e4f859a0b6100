"""Paths on a disk or in a bucket, and writing so that a crash or a full disk leaves the old version whole."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from arena.errors import DohyoError

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    """For `gs://`, an `epath.Path`. It has no folders to make, and can't append, lock or rename at once."""
    url = re.fullmatch(r"([a-z][a-z\d]+)://(.*)", os.fspath(path), re.IGNORECASE | re.DOTALL)
    if url is None:
        return Path(os.path.abspath(os.path.expanduser(path)))
    if url[1].lower() != "gs" or not url[2].strip("/"):
        raise DohyoError(f"Files are kept on a disk or under gs://BUCKET/, and not at {url[0]}.")
    import fsspec.config
    from etils import epath

    os.environ.setdefault("EPATH_USE_TF", "false")  # TensorFlow's files, as on Colab, raise errors of other kinds
    # Otherwise gcsfs would never see what another process writes.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    return cast(Path, epath.Path(f"gs://{url[2]}"))


def in_bucket(path: Path) -> bool:
    return str(path).startswith("gs://")


def children(directory: Path) -> list[Path]:
    """No error if there is no such folder."""
    return list(directory.iterdir()) if directory.is_dir() else []


def remove_folder(path: Path) -> None:
    if in_bucket(path):
        cast(Any, path).rmtree(missing_ok=True)
    else:
        shutil.rmtree(path, ignore_errors=True)


def write_failure(path: Path, cause: object) -> DohyoError:
    return DohyoError(f"Can't write {path}: {cause}. What was saved before is intact: mend this, and run it again.")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error for the user."""
    try:
        yield
    except DohyoError:
        raise
    except Exception if in_bucket(path) else OSError as error:  # noqa: B030 (a bucket's errors have no common base)
        raise write_failure(path, _cause(error)) from error


@contextlib.contextmanager
def reaching(path: Path) -> Iterator[None]:
    """Turns a failure to reach a bucket into an error for the user, so that it isn't taken for damage."""
    try:
        yield
    except (DohyoError, FileNotFoundError):
        raise
    except Exception as error:
        if not in_bucket(path):
            raise
        raise DohyoError(f"Can't reach {path}: {_cause(error)}. Check the network and your credentials.") from error


def write_whole(path: Path, content: bytes) -> None:
    """Writes all of `content` to `path`, or nothing."""
    with writing(path):
        if in_bucket(path):
            path.write_bytes(content)  # an object appears only once it is whole
            return
        partial = path.with_name(f".{path.name}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _cause(error: Exception) -> str:
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return "there is no such bucket" if type(error) is FileNotFoundError and not error.errno else " ".join(lines)[:300]
