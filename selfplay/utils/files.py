"""Paths on a disk or in a bucket, and atomic writes, so that a crash or a full disk leaves the old file intact."""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from arena.utils.errors import DohyoError

PathLike = str | os.PathLike[str]
# Windows can't open a folder, and some network and FUSE file systems can't sync one.
_CANNOT_SYNC = (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def absolute(path: PathLike) -> Path:
    """The absolute path.

    A `gs://` URL gives an `epath.Path`, which can't be appended to, locked or renamed atomically.
    """
    url = re.fullmatch(r"([a-z][a-z\d]+)://(.*)", os.fspath(path), re.IGNORECASE | re.DOTALL)
    if url is None:
        return _on_disk(path)
    if url[1].lower() != "gs" or not url[2].strip("/"):
        raise DohyoError(f"Files are kept on a disk or under gs://BUCKET/, and not at {url[0]}.")
    import fsspec.config
    from etils import epath

    # TensorFlow's file API, which Colab would use, raises other kinds of error.
    os.environ.setdefault("EPATH_USE_TF", "false")
    # Otherwise gcsfs would never see what another process writes.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    return cast(Path, epath.Path(f"gs://{url[2]}"))


def _on_disk(name: PathLike) -> Path:
    """Refuses a name that no file can have, on which even `Path.exists` would raise."""
    try:
        path = Path(os.path.abspath(os.path.expanduser(name)))
        path.lstat()
    except ValueError as error:
        raise DohyoError(f"No file can have the name {os.fspath(name)!r}: {error}.") from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            text = os.fspath(name)
            raise DohyoError(
                f"The name {text[:40]}… has {len(text):,} characters, which is too long for a file or a folder."
            ) from None
        if error.filename is None:  # The working folder is gone.
            raise
    return path


def in_bucket(path: Path) -> bool:
    return str(path).startswith("gs://")


def children(directory: Path) -> list[Path]:
    """The entries of a folder, or none if there is no such folder."""
    return list(directory.iterdir()) if directory.is_dir() else []


def make_folder(path: Path) -> None:
    """Makes a folder on a disk, with any missing parents, so that it survives a power cut."""
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        sync(folder.parent)


def rename(source: Path, target: Path) -> None:
    """Renames within one folder of a disk, replacing any file. The new name survives a power cut."""
    source.replace(target)
    sync(target.parent)


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on the disk."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def remove_folder(path: Path) -> None:
    if in_bucket(path):
        cast(Any, path).rmtree(missing_ok=True)
    else:
        shutil.rmtree(path, ignore_errors=True)


def write_failure(path: Path, cause: object) -> DohyoError:
    return DohyoError(f"Can't write {path}: {cause}. What was saved before is intact: fix this, and run it again.")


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
    """Turns a failure to reach a bucket into an error for the user, so that it isn't mistaken for a damaged file."""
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
            path.write_bytes(content)  # An object appears in a bucket only when it is complete.
            return
        partial = path.with_name(f".{path.name}.partial")
        make_folder(path.parent)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            rename(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def _cause(error: Exception) -> str:
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return "there is no such bucket" if type(error) is FileNotFoundError and not error.errno else " ".join(lines)[:300]
