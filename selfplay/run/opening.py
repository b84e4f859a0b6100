"""Decides whether a folder starts a new run from a recipe, or resumes a stored run that agrees with the recipe."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from agents.io import storage
from agents.io.storage import StoredPolicy
from arena.engines import find_obstacle
from arena.mdp.protocol import Task
from arena.utils.errors import DohyoError
from arena.utils.settings import differences
from selfplay.config import bodies
from selfplay.config.config import Config
from selfplay.config.recipes import Recipe, complete, plain, resolve
from selfplay.config.tuning import with_stored_tuning
from selfplay.store import motions, parents, shipped
from selfplay.store.folder import Record, RunFolder
from selfplay.store.players import load_trained
from selfplay.utils import devices, hosts
from selfplay.utils.files import absolute

_log = logging.getLogger("dohyo")


class Plan(NamedTuple):
    record: Record
    parent: StoredPolicy | None
    seeds: list[StoredPolicy]
    controller: StoredPolicy | None
    is_new: bool


def plan_run(folder: RunFolder, recipe: Recipe, init_from: parents.Parent | None) -> Plan:
    """Reads the folder and checks the recipe. It writes nothing."""
    if problem := devices.find_idle_plugin():  # A new run would get a CPU's sizes, and keep them for good.
        raise DohyoError(problem)
    stored = folder.read_record()
    platform = jax.default_backend()
    # A run that never finished an iteration has nothing to lose, and its config may be why it failed.
    if stored is None or not folder.has_trained:
        if stored is None:
            folder.require_free()
        init_from = init_from or parents.named_in(recipe)
        versions = recipe.get("pretrained_versions", shipped.VERSIONS)  # A sweep gives those of its first run.
        meant = shipped.as_of(versions, init_from) if isinstance(init_from, str) else init_from
        parent = parents.load(meant, recipe) if meant else None
        config = resolve(recipe, parent=parent)
        seeds = [load_trained(shipped.as_of(versions, name)) for name in config.league.seeds]
        controller_name = shipped.as_of(versions, config.control.controller)
        controller = load_trained(controller_name) if controller_name else None
        if parent is not None:
            parents.check_controllers(
                str(parents.name_of(init_from)),
                parent.controller,
                config.control.build(controller) if controller else None,
            )
        # A policy that a program gave has no name, so the record names the run's copy of it.
        name = str(folder.parent_policy) if isinstance(init_from, parents.Trained) else init_from
        return Plan(Record(config, name, platform, versions), parent, seeds, controller, is_new=True)
    if init_from and not _started_from(folder, stored, init_from):
        raise DohyoError(
            f"{folder.path} already holds a run, which started from {stored.meaning(stored.init_from or 'scratch')}."
            " Give --init_from another --workdir."
        )
    parent = storage.load(folder.parent_policy) if stored.init_from else None
    wanted = with_stored_tuning(plain(recipe), complete(stored.config))
    if wanted.get("engine", "auto") == "auto":
        wanted["engine"] = _engine_to_resume(stored, platform)
    config = resolve(wanted, stored.config, parent)
    _check_agreement(folder, complete(stored.config), config)
    _warn_of_edits(config)
    seeds = [storage.load(folder.seed(index)) for index in range(len(config.league.seeds))]
    controller = storage.load(folder.controller) if config.control.controller else None
    return Plan(stored._replace(config=config, platform=platform), parent, seeds, controller, is_new=False)


def commit_plan(folder: RunFolder, plan: Plan, tasks: Sequence[Task]) -> None:
    """Writes the record, and then a new run's copies of its inputs. `tasks` holds the task of each stage."""
    if hosts.is_first() and plan.record != folder.read_record():
        folder.write_record(plan.record)
    if plan.is_new:  # The run keeps copies, because the originals may be moved or trained further.
        for path, policy in ((folder.parent_policy, plan.parent), (folder.controller, plan.controller)):
            if policy is not None:
                folder.write_policy(path, policy)
        for index, seed in enumerate(plan.seeds):
            folder.write_policy(folder.seed(index), seed)
        for stage, task in enumerate(tasks):
            motions.keep(folder, stage, task)


def _engine_to_resume(stored: Record, platform: str) -> str:
    """A run keeps its engine on the same kind of device, unless this accelerator can't run it."""
    if platform != stored.platform:
        return "auto"
    if platform != "cpu" and (obstacle := find_obstacle(stored.config.engine)):
        _log.warning("The run can't keep its engine %s, so `auto` picks again. %s", stored.config.engine, obstacle)
        return "auto"
    return stored.config.engine


def _started_from(folder: RunFolder, record: Record, parent: parents.Parent) -> bool:
    if not record.init_from:
        return False
    if isinstance(parent, str):
        return absolute(record.meaning(parent)) == absolute(record.meaning(record.init_from))
    return parents.has_weights_of(parent, storage.load(folder.parent_policy))


def _warn_of_edits(config: Config) -> None:
    for robot in (bodies.robot_of(config.task, side) for side in ("robot", "rival")):
        with contextlib.suppress(DohyoError):  # The file needn't be there.
            if robot.stored and robot.stored.is_outdated():
                _log.warning("%s has changed since the run began. The run goes on with its own copy.", robot.mjcf)


def _check_agreement(folder: RunFolder, stored: Config, wanted: Config) -> None:
    if conflicts := _differences(stored.identity, wanted.identity):
        more = f" (and {len(conflicts) - 3} more)" * (len(conflicts) > 3)
        raise DohyoError(
            f"The config conflicts with the run in {folder.path}: {'; '.join(conflicts[:3])}{more}.\n"
            "Choose another --workdir for a new run, or give --workdir without --config to resume this one."
        )
    if wanted.boundaries[-1] < (planned := sum(stage.steps or 0 for stage in stored.stages)):
        raise DohyoError(
            f"The run in {folder.path} was planned for {planned} steps, which can grow, but not shrink to"
            f" {wanted.total_steps}. Choose another --workdir for a shorter run."
        )


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    if len(old["stages"]) != len(new["stages"]):
        return [f"it has {len(old['stages'])} stages, not {len(new['stages'])}"]
    return differences(old, new)
