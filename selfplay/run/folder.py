"""A run's folder. Nothing in it depends on where it is, so it can be moved."""

import contextlib
import importlib.metadata
import json
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock
import jax

from agents import storage
from agents.storage import StoredPolicy
from arena.errors import DohyoError
from selfplay.config import Config
from selfplay.files import PathLike, absolute, write_whole, writing

FORMAT = 1
REGISTER_HINT = "If a recipe registers it, give that recipe as --config."
_PACKAGES = ("dohyo", "jax", "jaxlib", "mujoco", "mujoco-mjx", "warp-lang", "flax", "optax", "orbax-checkpoint", "brax")


class Record(NamedTuple):
    """What `config.json` says of a run."""

    config: Config
    init_from: str | None
    platform: str


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = absolute(path)
        self.record_file = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.checkpoints = self.path / "checkpoints"
        self.latest_policy = self.path / "policy.npz"
        self.parent_policy = self.path / "parent.npz"
        self._snapshots = self.path / "snapshots"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainers out. The system frees the lock when its holder dies, however that happens."""
        lock = filelock.FileLock(self.path / ".lock")
        with writing(self.path):
            made = [path for path in (self.path, *self.path.parents) if not path.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise DohyoError(
                    f"Another process is training in {self.path}. Stop it, or choose another --workdir."
                ) from None
        try:
            yield
        finally:
            # A mistake that stopped the run from starting leaves no folder behind.
            if made and not self.record_file.exists():
                with contextlib.suppress(OSError):
                    Path(lock.lock_file).unlink()
                    for path in made:
                        path.rmdir()
            lock.release()

    def read_record(self) -> Record | None:
        """None if no run has started here."""
        if not self.record_file.exists():
            if self.has_trained:
                raise DohyoError(
                    f"{self.path} holds a run's files, but no config.json. Restore it, or choose another --workdir."
                )
            return None
        try:
            record = json.loads(self.record_file.read_bytes())
            if (version := record["format"]) <= FORMAT:
                return Record(Config.parse(record["config"]), record["init_from"], record["platform"])
        except DohyoError as error:
            raise DohyoError(f"In {self.record_file}: {error} {REGISTER_HINT}") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DohyoError(f"{self.record_file} is damaged, or isn't Dohyo's ({error}).") from error
        raise DohyoError(f"{self.path} has run format {version}, and this Dohyo reads up to {FORMAT}. Upgrade it.")

    def write_record(self, record: Record) -> None:
        content = {
            "format": FORMAT,
            "config": record.config.to_dict(),
            "init_from": record.init_from,
            "platform": record.platform,
            "devices": [device.device_kind for device in jax.devices()],
            "versions": _versions(),
        }
        write_whole(self.record_file, (json.dumps(content, indent=2) + "\n").encode())

    def write_snapshot(self, policy: StoredPolicy) -> None:
        write_whole(self._snapshots / f"{policy.step}.npz", storage.encode(policy))

    def write_latest(self, policy: StoredPolicy) -> None:
        write_whole(self.latest_policy, storage.encode(policy))

    def latest_step(self) -> int:
        """That of the latest policy, or 0 if there is no sound one."""
        try:
            return storage.load(self.latest_policy).step
        except DohyoError:
            return 0

    @property
    def has_trained(self) -> bool:
        return self.checkpoints.exists() or self.metrics.exists() or self.latest_policy.exists()

    def snapshots(self) -> dict[int, Path]:
        return {int(path.stem): path for path in self._snapshots.glob("*.npz") if path.stem.isdecimal()}


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
