"""The layout of a run's folder. Nothing in the folder depends on its location, so it can be moved."""

import contextlib
import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from agents.io import storage
from agents.io.storage import StoredPolicy
from arena.utils.errors import DohyoError
from selfplay.config.config import Config
from selfplay.store import shipped
from selfplay.utils import hosts
from selfplay.utils.files import PathLike, absolute, children, reaching, write_whole

FORMAT = 1
REGISTER_HINT = "If a recipe registers it, give that recipe as --config."
_NUMBERED = ("snapshots", "seeds", "exploiters", "motions")
OWN_FOLDERS = ("checkpoints", "tensorboard", *_NUMBERED)
OWN_FILES = (
    "config.json",
    "metrics.jsonl",
    "policy.npz",
    "parent.npz",
    "controller.npz",
    "pool.json",
    "wandb.json",
    "report.html",
)
_PACKAGES = ("dohyo", "jax", "jaxlib", "mujoco", "mujoco-mjx", "warp-lang", "flax", "optax", "orbax-checkpoint")


class Record(NamedTuple):
    """The contents of a run's `config.json`."""

    config: Config
    init_from: str | None
    platform: str
    pretrained_versions: shipped.Versions = shipped.VERSIONS
    """The versions that the names of shipped policies meant when the run began."""

    def meaning(self, name: str) -> str:
        """The present name of the policy that `name` means in this run."""
        return shipped.as_of(self.pretrained_versions, name)


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = absolute(path)
        self.record_file = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.checkpoints = self.path / "checkpoints"
        self.latest_policy = self.path / "policy.npz"
        self.parent_policy = self.path / "parent.npz"
        self.controller = self.path / "controller.npz"
        self.pool_history = self.path / "pool.json"
        self.report = self.path / "report.html"

    def snapshot(self, step: int) -> Path:
        return self.path / "snapshots" / f"{step}.npz"

    def exploiter(self, step: int) -> Path:
        return self.path / "exploiters" / f"{step}.npz"

    def seed(self, index: int) -> Path:
        return self.path / "seeds" / f"{index}.npz"

    def motion(self, stage: int) -> Path:
        return self.path / "motions" / f"{stage}.npz"

    def read_record(self) -> Record | None:
        """Reads `config.json`. It returns None if no run has started here."""
        with reaching(self.path):
            exists = self.record_file.exists()
        if not exists:
            if self.has_trained:
                raise DohyoError(
                    f"{self.path} holds a run's files, but no config.json. Restore it, or choose another --workdir."
                )
            return None
        try:
            record = json.loads(self.record_file.read_bytes())
            if (version := record["format"]) <= FORMAT:
                config = Config.parse(_respell(record["config"]))
                pretrained_versions = dict(record.get("pretrained_versions", {}))
                return Record(config, record["init_from"], record["platform"], pretrained_versions)
        except DohyoError as error:
            raise DohyoError(f"In {self.record_file}: {error} {REGISTER_HINT}") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DohyoError(f"{self.record_file} is damaged, or isn't Dohyo's ({error}).") from error
        raise DohyoError(f"{self.path} has run format {version}, and this Dohyo reads up to {FORMAT}. Upgrade it.")

    def require_free(self) -> None:
        """Refuses to start a run in a folder where it would write over files that are there already."""
        with reaching(self.path):
            singles = [self.path / name for name in OWN_FILES]
            numbered = [file for name in _NUMBERED for file in children(self.path / name) if _is_numbered(file)]
            if taken := [*filter(lambda file: file.exists(), singles), *numbered]:
                raise DohyoError(f"A run in {self.path} would overwrite {taken[0]}. Choose another --workdir.")

    def write_record(self, record: Record) -> None:
        content = {
            "format": FORMAT,
            "config": record.config.to_dict(),
            "init_from": record.init_from,
            "pretrained_versions": record.pretrained_versions,
            "platform": record.platform,
            "devices": [device.device_kind for device in jax.devices()],
            "versions": _versions(),
        }
        self.write(self.record_file, (json.dumps(content, indent=2) + "\n").encode())

    def write_policy(self, path: Path, policy: StoredPolicy) -> None:
        self.write(path, storage.encode(require_finite(policy)))

    def write(self, path: Path, content: bytes) -> None:
        """Writes a file. If there are several hosts, only the first one writes."""
        if hosts.is_first():
            write_whole(path, content)

    def latest_step(self) -> int:
        """The step of the latest policy, or 0 if that file is missing or damaged."""
        try:
            return storage.load(self.latest_policy).step
        except DohyoError:
            return 0

    @property
    def has_trained(self) -> bool:
        return self.checkpoints.exists() or self.metrics.exists() or self.latest_policy.exists()

    def snapshots(self) -> list[int]:
        """The steps at which snapshots were saved."""
        return [int(file.stem) for file in children(self.snapshot(0).parent) if _is_numbered(file)]


def require_finite(stored: StoredPolicy) -> StoredPolicy:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(stored.policy)):
        raise DohyoError(
            f"Training diverged by step {stored.step}: the weights aren't finite, and weren't saved."
            " Check the reward terms, or lower agent.learning_rate, in another --workdir."
        )
    return stored


def _is_numbered(file: Path) -> bool:
    return file.suffix == ".npz" and file.stem.isdecimal()


def _respell(config: dict[str, Any]) -> dict[str, Any]:
    """Converts `league.opponents_explore`, which format 1 also allows, into a β of 0.5 or 1."""
    if "opponents_explore" in (league := config["league"]):
        league["opponent_beta"] = 0.5 if league.pop("opponents_explore") else 1.0
    return config


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
