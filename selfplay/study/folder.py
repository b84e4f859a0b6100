"""A study's folder, and the record of its settings."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from arena.engines import resolve_engine
from arena.tasks import task_settings
from arena.utils import archives
from arena.utils.errors import DohyoError
from arena.utils.settings import flatten
from selfplay.store.shipped import VERSIONS, Versions
from selfplay.study.config import StudyConfig
from selfplay.study.logs import episode_path, is_episode
from selfplay.utils.files import PathLike, absolute, children, in_bucket, write_whole

KIND, FORMAT = "study", 1
_MAY_CHANGE = (
    "episodes",
    "num_envs",
    "report.",
    "model.device",
    "model.trust_remote_code",
    "log.buffer_size",
)


class Setting(NamedTuple):
    """The task and the scene of one phase."""

    task: dict[str, Any]
    dt: float
    mjcf: str


class Record(NamedTuple):
    config: StudyConfig
    fingerprint: str
    sees: bool
    """Whether the policy gets pictures and instructions."""
    settings: list[Setting]
    pretrained_versions: Versions = VERSIONS
    """The versions that the names of shipped policies meant when the study began."""


class StudyFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = absolute(path)
        if in_bucket(self.path):
            raise DohyoError(f"A study is kept on a disk, and not at {self.path}.")
        self._record = self.path / "study.json"

    def read(self) -> Record | None:
        if not self._record.exists():
            return None
        with archives.explaining_damage(self._record, KIND):
            archives.check_header(self._record, data := json.loads(self._record.read_bytes()), KIND, FORMAT)
            settings = [Setting(**each) for each in data["phases"]]
            versions = dict(data.get("pretrained_versions", {}))
            return Record(StudyConfig.parse(data["config"]), data["fingerprint"], data["sees"], settings, versions)

    def begun(self) -> Record | None:
        """The record, if any episode has been logged. Until then, any study may use the folder."""
        record = self.read()
        return record if record and any(map(is_episode, self.path.glob("episodes/*/*"))) else None

    def settle(self, config: StudyConfig) -> StudyConfig:
        """The config with its engine fixed. It refuses a config that would mix the episodes of two studies."""
        if not self._record.exists() and any(not path.name.startswith(".") for path in children(self.path)):
            raise DohyoError(f"{self.path} holds files that don't belong to a study. Choose another --workdir.")
        before = self.begun()
        wanted = before.config.engine if before and config.engine == "auto" else config.engine
        engine = resolve_engine(wanted, worlds=1)  # A study waits for its policy, and not for its physics.
        config = config.model_copy(update={"engine": engine})
        old = flatten((before.config if before else config).to_dict())
        new = flatten(config.to_dict())
        for key in sorted(old | new):
            if old.get(key) != new.get(key) and not key.startswith(_MAY_CHANGE):
                raise self._conflict(f"{key} was {old.get(key)!r}, and is now {new.get(key)!r}")
        return config

    def write(self, record: Record) -> None:
        if before := self.begun():
            if before.fingerprint != record.fingerprint:
                raise self._conflict("its policies' weights have changed since")
            # Any settings that a task has gained since then take their defaults.
            if [each._replace(task=task_settings(each.task).to_dict()) for each in before.settings] != record.settings:
                raise self._conflict("its scenes, cues or tasks' defaults have changed since")
        phases = [each._asdict() for each in record.settings]
        data = {"config": record.config.to_dict(), "fingerprint": record.fingerprint, "sees": record.sees}
        data |= {"pretrained_versions": record.pretrained_versions}
        write_whole(
            self._record, json.dumps({"kind": KIND, "format": FORMAT, "phases": phases} | data, indent=1).encode()
        )

    def count_missing(self, config: StudyConfig) -> int:
        return sum(len(self.missing(config, phase, range(config.episodes))) for phase in range(len(config.phases)))

    def missing(self, config: StudyConfig, phase: int, numbers: Sequence[int]) -> list[int]:
        return [number for number in numbers if not self.episode(config, phase, number).exists()]

    def episode(self, config: StudyConfig, phase: int, number: int) -> Path:
        return episode_path(self.path, phase, number, config.log)

    def _conflict(self, reason: str) -> DohyoError:
        return DohyoError(f"{self.path} holds another study: {reason}. Choose another --workdir.")
