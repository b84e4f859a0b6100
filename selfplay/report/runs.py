"""Reads the configs and the metrics that a report needs from run folders."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arena.utils.errors import DohyoError
from selfplay.store.folder import Record, RunFolder
from selfplay.store.logs import read_rows
from selfplay.utils.files import PathLike, reaching

MAX_RUNS = 10


class Run(NamedTuple):
    name: str
    folder: RunFolder
    record: Record
    series: dict[str, np.ndarray]
    """For each metric, rows of step and value."""

    @property
    def stage_names(self) -> list[str]:
        """The name of each stage's task."""
        config = self.record.config
        return [config.stage_task(stage)["name"] for stage in range(len(config.stages))]

    def in_stage(self, metric: str, stage: int) -> np.ndarray:
        """The metric's rows from one stage. There may be none."""
        rows = self.series.get(metric, np.empty((0, 2)))
        return rows[np.searchsorted(self.record.config.boundaries[1:-1], rows[:, 0]) == stage]


def read_runs(workdirs: Sequence[PathLike]) -> list[Run]:
    """Reads the runs. Each is named after its folder or, if two folders share a name, after its path."""
    folders = list({str(folder.path): folder for folder in map(RunFolder, workdirs)}.values())
    if len(folders) > MAX_RUNS:
        raise DohyoError(f"A report compares up to {MAX_RUNS} runs, not {len(folders)}.")
    names = collections.Counter(folder.path.name for folder in folders)
    return [_read(folder.path.name if names[folder.path.name] == 1 else str(folder.path), folder) for folder in folders]


def _read(name: str, folder: RunFolder) -> Run:
    if (record := folder.read_record()) is None:
        raise DohyoError(f"There is no run at {folder.path}.")
    points = collections.defaultdict(list)
    with reaching(folder.path):
        for row in read_rows(folder.metrics) if folder.metrics.exists() else ():
            for key, value in row.items():
                if isinstance(value, int | float) and math.isfinite(value):
                    points[key].append((row["step"], value))
    return Run(name, folder, record, {key: np.array(rows, float) for key, rows in points.items()})
