"""Keeps a run's newest checkpoints in a folder or a bucket. A crash never leaves a partial one that looks complete."""

import contextlib
import logging
import secrets
import stat
import tempfile
from pathlib import Path

from arena.utils.errors import DohyoError
from selfplay.store.checkpoint import MANIFEST, Checkpoint, DamagedError, read, write
from selfplay.utils import hosts
from selfplay.utils.files import children, in_bucket, reaching, remove_folder, rename, write_whole, writing

_DRIVE_FOLDERS = {"MyDrive", "My Drive", "Shareddrives", "Shared drives"}
_log = logging.getLogger("dohyo")


def checkpoints_in(directory: Path, keep: int) -> "Checkpoints":
    return (BucketCheckpoints if in_bucket(directory) else Checkpoints)(directory, keep)


class Checkpoints:
    """A folder of checkpoints, each named after its step once it is complete. Every host must make each call."""

    def __init__(self, directory: Path, keep: int) -> None:
        self._directory = directory
        self._keep = keep

    def save(self, checkpoint: Checkpoint) -> None:
        """Stores the checkpoint and reads it back. Only then are older checkpoints removed."""
        path = self._directory / str(checkpoint.step)
        with writing(path):
            self._sweep()
            hosts.meet()
            try:
                self._store(path, checkpoint)
                for step in self._steps()[: -self._keep] if hosts.is_first() else ():
                    self._retire(self._directory / str(step))
            finally:
                self._sweep()

    def restore(self) -> Checkpoint | None:
        """The newest intact checkpoint, or None if there is none yet. Newer ones that are damaged are set aside."""
        damaged: list[Path] = []
        for step in reversed(self._steps()):
            try:
                checkpoint = self._read(self._directory / str(step))
            except DamagedError as error:
                _log.warning("The checkpoint at step %d is damaged: %s.", step, error)
                damaged.append(self._directory / str(step))
                continue
            hosts.meet()
            for bad in damaged if hosts.is_first() else ():
                aside = self._directory / f"{bad.name}.damaged-{secrets.token_hex(4)}"
                with writing(bad):
                    self._rename(bad, aside)
                _log.warning("Falling back to step %d. The damaged checkpoint is kept as %s.", step, aside)
            return checkpoint
        if damaged:
            raise DohyoError(
                f"Every checkpoint in {self._directory} is damaged. Restore one, or carry the policy into a new run"
                " with --init_from and another --workdir."
            )
        return None

    def _steps(self) -> list[int]:
        paths = children(self._directory)
        return sorted(int(path.name) for path in paths if path.name.isdecimal() and not self._is_leftover(path))

    def _sweep(self) -> None:
        for path in filter(self._is_leftover, children(self._directory) if hosts.is_first() else ()):
            if _DRIVE_FOLDERS.intersection(path.resolve().parts):
                _empty_files(path)
            remove_folder(path)

    def _is_leftover(self, path: Path) -> bool:
        """Whether the path was left behind by an unfinished save or removal."""
        return path.match("[0-9]*.*-tmp")

    def _store(self, path: Path, checkpoint: Checkpoint) -> None:
        draft = path.with_suffix(".draft-tmp")
        write(draft, checkpoint, shared=True)
        if hosts.is_first():
            self._rename(draft, path)

    def _retire(self, path: Path) -> None:
        """Marks a checkpoint for removal, in one atomic step."""
        self._rename(path, path.with_suffix(".expired-tmp"))

    def _rename(self, source: Path, target: Path) -> None:
        rename(source, target)

    def _read(self, path: Path) -> Checkpoint:
        return read(path)


class BucketCheckpoints(Checkpoints):
    """Checkpoints in a bucket, which can't rename folders atomically. One is complete once it has its manifest."""

    def _is_leftover(self, path: Path) -> bool:
        return path.name.isdecimal() and not (path / MANIFEST).exists()

    def _store(self, path: Path, checkpoint: Checkpoint) -> None:
        with tempfile.TemporaryDirectory(prefix="dohyo-") as scratch:
            draft = Path(scratch, path.name)
            write(draft, checkpoint, shared=False)
            for file in sorted(filter(Path.is_file, draft.rglob("*")), key=lambda file: file.name == MANIFEST):
                write_whole(path / file.relative_to(draft).as_posix(), file.read_bytes())

    def _retire(self, path: Path) -> None:
        (path / MANIFEST).unlink()

    def _rename(self, source: Path, target: Path) -> None:
        source.rename(target)

    def _read(self, path: Path) -> Checkpoint:
        with tempfile.TemporaryDirectory(prefix="dohyo-") as scratch:
            with reaching(path):
                _download(path, Path(scratch, path.name))
            return read(Path(scratch, path.name))


def _empty_files(folder: Path) -> None:
    """Google Drive moves a deleted file to its bin, where it still takes up space, unless it was emptied first."""
    for file in () if folder.is_symlink() else folder.rglob("*"):
        with contextlib.suppress(OSError):
            status = file.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:  # A linked file is someone's copy too.
                file.write_bytes(b"")


def _download(source: Path, target: Path) -> None:
    if source.is_dir():
        for child in source.iterdir():
            if child.name != ".." and child != source:  # An object can have any name, even that of its folder.
                _download(child, target / child.name)
    else:
        write_whole(target, source.read_bytes())
