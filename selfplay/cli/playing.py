"""The commands. Each takes the parsed options and returns a report. Its docstring is its help."""

import logging
import os
import pkgutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import arena
from agents import SCRIPTED
from arena.errors import DohyoError, unknown
from arena.tasks import override_task, task_settings
from selfplay.cli import overrides, recipe_files
from selfplay.config import Config
from selfplay.episodes import play, worlds_for
from selfplay.files import absolute
from selfplay.players import load_player, load_trained
from selfplay.recipes import resolve
from selfplay.replay import Recorder
from selfplay.run import loop
from selfplay.run.folder import REGISTER_HINT, RunFolder
from selfplay.run.logs import Hook
from selfplay.run.signals import Stopped

SETTING_FLAGS = [f"--config.{key}" for key in Config.model_fields]
_PLAY_SETTINGS = ("task", "engine", "seed")
_log = logging.getLogger("dohyo")


class Report(NamedTuple):
    figures: dict[str, Any]
    text: str
    status: int = 0


def train(options: Namespace) -> Report:
    """Trains a recipe, or resumes its run. This is the default command."""
    if options.config:
        path = recipe_files.find(options.config)
        recipe, workdir = recipe_files.load(path), absolute(options.workdir or Path("runs", path.stem))
    elif options.workdir and (record := RunFolder(options.workdir).read_record()):
        recipe, workdir = record.config.to_dict() | {"engine": "auto"}, absolute(options.workdir)
        options.init_from = options.init_from or record.init_from
    else:
        raise DohyoError("Name a recipe, as in --config=arena, or the --workdir of a run to resume.")
    hooks = [_import_hook(name) for name in options.hook]
    try:
        step = loop.train(overrides.apply(recipe, options.overrides), workdir, options.init_from, hooks)
    except Stopped as stop:
        figures = {"step": stop.step, "workdir": str(workdir), "finished": False}
        return Report(figures, str(stop), status=128 + stop.signal_number)
    return Report({"step": step, "workdir": str(workdir), "finished": True}, f"Trained to step {step:,} in {workdir}")


def test(options: Namespace) -> Report:
    """Runs a policy in its task. In a game, it plays itself."""
    figures = _play(options, [options.player], needs_game=False)
    return Report(figures, _table(figures))


def match(options: Namespace) -> Report:
    """Plays A against B, swapping sides, and counts for A."""
    figures = _play(options, [options.player, options.opponent], needs_game=True)
    score = "{wins} wins, {losses} losses, {draws} draws".format(**figures)
    return Report(figures, f"{options.player} against {options.opponent}: {score}\n{_table(figures)}")


def _play(options: Namespace, names: list[str], needs_game: bool) -> dict[str, Any]:
    settings = _play_settings(options, names, needs_game)
    task = arena.make(
        engine=options.engine or settings.engine, max_worlds=worlds_for(options.episodes), **settings.task
    )
    if needs_game and not task.is_game:
        raise DohyoError(f"The task {task.settings.name!r} has no opponent, so there is no match. Use `test`.")
    player, *opponents = (load_player(name, task) for name in names)
    recorder = Recorder(task, options.episodes) if options.save else None
    seed = settings.seed if options.seed is None else options.seed
    results = play(task, player, next(iter(opponents), None), options.episodes, seed, recorder)
    if results.broken:
        _log.warning("The physics broke in %d episodes, which are left out.", results.broken)
    if results.summary.get("overflow", np.zeros(1)).any():
        _log.warning("The engine may have dropped contacts. Raise task.physics.max_contacts.")
    if recorder is not None:
        recorder.save(options.save)
    return results.report()


def _play_settings(options: Namespace, names: list[str], needs_game: bool) -> Config:
    """The task is the recipe's if there is one, and otherwise the one that the policies were trained in."""
    if options.config:
        config = resolve(overrides.apply(recipe_files.load(recipe_files.find(options.config)), options.overrides))
        return config.model_copy(update={"task": config.stage_task(-1)})
    for key in options.overrides:
        if (section := key.partition(".")[0]) not in Config.model_fields:
            raise unknown("setting", section, _PLAY_SETTINGS)
        if section not in _PLAY_SETTINGS:
            raise DohyoError(f"{key} has no effect on playing. These have: {', '.join(_PLAY_SETTINGS)}.")
    tasks = [load_trained(name).task for name in names if name not in SCRIPTED and name != "pusher"]
    for task in tasks:
        try:
            task_settings(task)
        except DohyoError as error:
            raise DohyoError(f"In the policy's task: {error} {REGISTER_HINT}") from error
    task = tasks[0] if tasks else {"name": "sumo" if "pusher" in names else "stand"}
    if needs_game:
        games = [task for task in tasks if len(set(arena.TASKS[task["name"]].teams)) > 1]
        task = games[0] if games else override_task(task, {"name": "sumo"})
    config = Config.parse(overrides.apply({"task": task}, options.overrides))
    return config.model_copy(update={"task": task_settings(config.task).to_dict()})


def _table(figures: dict[str, Any]) -> str:
    width = max(map(len, figures))
    shown = {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in figures.items()}
    return "\n".join(f"{name:<{width}}  {value}" for name, value in shown.items())


def _import_hook(name: str) -> Hook:
    sys.path.append(os.getcwd())  # an installed command doesn't look there by itself
    try:
        hook = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DohyoError(f"Can't import the hook {name!r}: {error}. Give it as MODULE:FUNCTION.") from error
    if not callable(hook):
        raise DohyoError(f"The hook {name!r} is no function. Give it as MODULE:FUNCTION.")
    return hook
