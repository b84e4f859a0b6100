"""Trains a sweep's runs, and reads them back."""

import hashlib
import json
import logging
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import arena
from arena.utils.errors import DohyoError, unknown
from arena.utils.settings import differences
from selfplay.config.bodies import robot_of
from selfplay.config.config import Config
from selfplay.config.recipes import complete
from selfplay.config.tuning import with_stored_tuning
from selfplay.report.runs import read_runs
from selfplay.run import loop
from selfplay.run.opening import plan_run
from selfplay.store.folder import RunFolder
from selfplay.sweep.estimates import curve
from selfplay.sweep.page import write_report

FORMAT = 1
# The default metric is the first of these that a run has.
_METRICS = ("eval/win_rate", "eval/mean_return", "episode/return")
_SIDES = ("robot", "rival")
_log = logging.getLogger("dohyo")


class Cell(NamedTuple):
    """One point of the grid."""

    settings: Mapping[str, Any]
    recipe: Mapping[str, Any]

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.settings.items()) or "the recipe"

    def workdir(self, root: Path, seed: int) -> Path:
        """The folder of one run. It depends only on the settings and the seed, so a grid can grow or be reordered."""
        items = sorted(self.settings.items())
        words = re.sub(
            r"[^\w.=-]+", "_", "_".join(f"{key.rpartition('.')[2]}={value}" for key, value in items), flags=re.A
        )
        digest = hashlib.sha256(json.dumps(items, default=str).encode()).hexdigest()[:8]
        return root / f"{words[:80] or 'recipe'}-{digest}" / f"seed_{seed}"


def sweep(
    cells: Sequence[Cell], seeds: Sequence[int], root: Path, init_from: str | None, metric: str | None
) -> dict[str, Any]:
    """Trains one seed of every cell before the next seed. It writes `sweep.html`, and returns `sweep.json`'s data."""
    cells = _with_one_copy_of_each_robot(_with_one_release(cells, root, seeds), root, seeds)
    # Every cell is checked now, so that a mistake in the last is found before training starts.
    _check_tasks([config for cell in cells if (config := _next_new_run(cell, root, seeds, init_from))])
    series: dict[Path, np.ndarray] = {}
    for index, (seed, cell) in enumerate((seed, cell) for seed in seeds for cell in cells):
        _log.info("Run %d of %d: %s, seed %d.", index + 1, len(cells) * len(seeds), cell.label, seed)
        folder = RunFolder(cell.workdir(root, seed))
        recipe = {**cell.recipe, "seed": seed}
        if folder.latest_step() < plan_run(folder, recipe, init_from).record.config.boundaries[-1]:
            loop.train(recipe, folder.path, init_from)
            jax.clear_caches()  # Otherwise every run's compiled programs would stay in memory.
        metric, series[cell.workdir(root, seed)] = _series(folder.path, metric)
    curves = [curve([series[cell.workdir(root, seed)] for seed in seeds]) for cell in cells]
    rows = [_row(cell, seeds, points) for cell, points in zip(cells, curves, strict=True)]
    write_report(root, found := {"format": FORMAT, "metric": metric, "seeds": list(seeds), "cells": rows})
    return found


def _with_one_release(cells: Sequence[Cell], root: Path, seeds: Sequence[int]) -> Sequence[Cell]:
    """The runs that remain get the tuned values and the shipped policies of those that exist, even after an upgrade."""
    for cell in cells:
        folder = RunFolder(cell.workdir(root, seeds[0]))
        if (record := folder.read_record()) and folder.has_trained:
            begun = complete(record.config)
            versions = {"pretrained_versions": record.pretrained_versions}
            return [each._replace(recipe=with_stored_tuning(dict(each.recipe), begun) | versions) for each in cells]
    return cells


def _with_one_copy_of_each_robot(cells: Sequence[Cell], root: Path, seeds: Sequence[int]) -> list[Cell]:
    """Gives all cells the same copy of each robot, so that editing its file can't affect only some of the runs.

    The copy comes from the runs so far, or else from the file as it is now.
    """
    records = (RunFolder(cell.workdir(root, seeds[0])).read_record() for cell in cells)
    tasks = [record.config.task for record in records if record]
    copies = {task[side]["mjcf"]: task[side]["stored"] for task in tasks for side in _SIDES if side in task}

    def pinned(cell: Cell) -> Cell:
        task = dict(cell.recipe.get("task", {}))
        for side in _SIDES:
            if isinstance(robot := task.get(side), Mapping) and (name := robot.get("mjcf")):
                copies[name] = copies.get(name) or robot_of(task, side).to_dict()["stored"]
                task[side] = {**robot, "stored": copies[name]}
        return cell._replace(recipe={**cell.recipe, "task": task})

    return [pinned(cell) for cell in cells]


def _next_new_run(cell: Cell, root: Path, seeds: Sequence[int], init_from: str | None) -> Config | None:
    """Returns the config of the cell's first run that hasn't begun, if there is one.

    It refuses a cell whose seeds would differ in other settings. That can happen because an existing run keeps its own
    values for settings that the command leaves open.
    """
    first: dict[str, Any] = {}
    for seed in seeds:
        plan = plan_run(RunFolder(cell.workdir(root, seed)), {**cell.recipe, "seed": seed}, init_from)
        identity = plan.record.config.identity | {"seed": None}
        if found := differences(first := first or identity, identity):
            raise DohyoError(
                f"Seed {seed} can't be pooled with the run in {cell.workdir(root, seeds[0])}: {'; '.join(found[:3])}."
                " Give the settings that it had, or choose another --workdir."
            )
        if plan.is_new:
            return plan.record.config
    return None


def _check_tasks(configs: Sequence[Config]) -> None:
    """Builds each distinct task once, since only that reveals an unknown feature or a robot that doesn't fit."""
    built: list[dict[str, Any]] = []
    for config in configs:
        for stage in range(len(config.stages)):
            for task in (config.stage_task(stage), *config.variant_tasks(stage)):
                if (settings := task | {"engine": config.engine}) not in built:
                    arena.make(max_worlds=1, **settings)
                    built.append(settings)


def _row(cell: Cell, seeds: Sequence[int], points: np.ndarray) -> dict[str, Any]:
    about = {
        "label": cell.label,
        "settings": dict(cell.settings),
        "runs": [str(cell.workdir(Path(), s)) for s in seeds],
    }
    rows = [[None if math.isnan(value) else value for value in row] for row in points.tolist()]
    return about | dict(zip(("step", "iqm", "low", "high"), rows[-1], strict=True)) | {"curve": rows}


def _series(workdir: Path, metric: str | None) -> tuple[str, np.ndarray]:
    """The metric's name, and its rows of step and value in the run's last stage."""
    (run,) = read_runs([workdir])
    start = run.record.config.boundaries[-2]
    series = {name: rows[rows[:, 0] > start] for name, rows in run.series.items() if rows[-1, 0] > start}
    name = metric or next((name for name in _METRICS if name in series), _METRICS[-1])
    if name not in series:
        raise DohyoError(f"In {workdir}: {unknown('metric', name, series)} No training is lost.")
    return name, series[name]
