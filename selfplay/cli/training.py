"""The commands that train. Each takes the parsed options, and its docstring is its help."""

import contextlib
import logging
import os
import pkgutil
import sys
import traceback
from argparse import Namespace
from pathlib import Path
from typing import Any

from arena.utils.errors import DohyoError
from arena.utils.settings import flatten
from selfplay.adapters.wandb import wandb_hook
from selfplay.cli import overrides
from selfplay.cli.evaluation_config import choose_evaluation_config, sampling_for
from selfplay.cli.exploit_folder import default_folder, weights
from selfplay.cli.reports import Report, table
from selfplay.config import bodies, recipe_files
from selfplay.config.config import Config
from selfplay.evaluation import ratings
from selfplay.evaluation.exploit import WALKER, exploit_recipe, with_soap, with_usual_features
from selfplay.run import loop
from selfplay.store import shipped
from selfplay.store.folder import RunFolder
from selfplay.store.logs import Hook, Row, read_rows
from selfplay.store.players import load_trained
from selfplay.utils.files import absolute
from selfplay.utils.signals import Stopped
from selfplay.workers.worker import Worker

_log = logging.getLogger("dohyo")


def train(options: Namespace) -> Report:
    """Trains a recipe, or resumes its run. This is the default command."""
    options.init_from = options.init_from or str(options.overrides.get("init_from") or "") or None
    if options.config:
        name = recipe_files.find(options.config).stem
        recipe, workdir = options.recipe, absolute(options.workdir or Path("runs", name))
    elif options.workdir and (record := RunFolder(options.workdir).read_record()):
        recipe, workdir = record.config.to_dict() | {"engine": "auto"}, absolute(options.workdir)
        options.init_from = options.init_from or record.init_from
    elif options.workdir:
        workdir = absolute(options.workdir)
        cause = "holds no run" if workdir.exists() else "doesn't exist"
        raise DohyoError(
            f"There is nothing to resume, since {workdir} {cause}. Check its name, or add --config=RECIPE to start a"
            " run there."
        )
    else:
        raise DohyoError("Name a recipe, as in --config=arena, or the --workdir of a run to resume.")
    hooks = [_import_hook(name) for name in options.hook]
    with contextlib.ExitStack() as stack:
        if options.wandb:
            hooks.append(stack.enter_context(wandb_hook(options.wandb, workdir)))
        return _run(overrides.apply(recipe, options.overrides), workdir, options.init_from, hooks, options.redis)


def exploit(options: Namespace) -> Report:
    """Trains a new adversary against a frozen policy, and reports how often it wins."""
    name = options.player
    versions = _versions_in(options.workdir)
    victim = load_trained(shipped.as_of(versions, name))
    (sampling,) = sampling_for(options, 1)
    if "init_from" in options.overrides:
        raise DohyoError("An adversary's first policy is named by --start.")
    on_task = {key: value for key, value in options.overrides.items() if key.partition(".")[0] == "task"}
    config = choose_evaluation_config(options, {name: victim}, needs_game=True, changes=on_task)
    walker = None if victim.controller else WALKER  # A controller can already walk.
    walker = name if bodies.has_robot(victim.task) else walker  # The shipped walker can't move a robot.
    start = {"walker": walker, "victim": name}.get(options.start, options.start)
    parent = victim if start == name else (load_trained(shipped.as_of(versions, start)) if start else None)
    steps = Config.parse({"total_steps": options.overrides.get("total_steps", options.steps)}).total_steps
    chooses_features = flatten(on_task).keys() & {"task.observations.actor", "task.observations.drop"}
    task = config.task if chooses_features else with_usual_features(config.task)
    recipe = exploit_recipe(name, victim, sampling, parent, task, steps, options.episodes)
    recipe |= {"seed": config.seed, "engine": options.engine or "auto"}
    changes = {key: value for key, value in options.overrides.items() if key not in on_task}
    workdir = options.workdir or default_folder(overrides.apply(recipe, changes), changes, start, victim, parent)
    folder = RunFolder(workdir)
    if folder.read_record() and folder.has_trained and folder.seed(0).exists():
        frozen = load_trained(str(folder.seed(0)))
        if weights(frozen) != weights(victim):
            raise DohyoError(f"{folder.path} has a victim from step {frozen.step} that isn't {name} as it is now.")
    if changes.get("agent.optimizer", "soap") == "soap":  # SOAP's rate is too high for Adam.
        recipe = with_soap(recipe)
    report = _run(overrides.apply(recipe, changes), folder.path, start, [_announce_win_rate])
    return report if report.status else _exploit_report(report, folder, name)


def worker(options: Namespace) -> Report:
    """Collects rollouts for a learner that was started with --redis, until that learner finishes."""
    for key in options.overrides:
        raise DohyoError(f"A worker takes its settings from the learner, so give --config.{key} to that.")
    working = Worker(options.redis, options.engine or "auto")
    working.work()
    return Report({"rollouts": working.rollouts}, f"The learner has finished. Sent {working.rollouts:,} rollouts.")


def _run(
    recipe: dict[str, Any], workdir: Path, init_from: str | None, hooks: list[Hook], redis: str | None = None
) -> Report:
    try:
        step = loop.train(recipe, workdir, init_from, hooks, redis)
    except Stopped as stop:
        figures = {"step": stop.step, "workdir": str(workdir), "finished": False}
        return Report(figures, str(stop), status=128 + stop.signal_number)
    return Report({"step": step, "workdir": str(workdir), "finished": True}, f"Trained to step {step:,} in {workdir}")


def _versions_in(workdir: str | None) -> shipped.Versions:
    """The versions of the shipped policies that the run in `workdir` began with, or else the newest."""
    if workdir and (record := RunFolder(workdir).read_record()) and RunFolder(workdir).has_trained:
        return record.pretrained_versions
    return shipped.VERSIONS


def _announce_win_rate(row: Row) -> None:
    if "eval/win_rate" in row:
        _log.info("\nAfter %s steps the adversary wins %.1f%%.", f"{row['step']:,}", 100 * row["eval/win_rate"])


def _exploit_report(trained: Report, folder: RunFolder, victim: str) -> Report:
    rows = [row for row in read_rows(folder.metrics) if "eval/win_rate" in row]
    if not rows or (record := folder.read_record()) is None:
        raise DohyoError(f"The adversary in {folder.path} was never evaluated. Play it with `match`.")
    curve = [{"step": row["step"], "win_rate": row["eval/win_rate"]} for row in rows]
    rate = curve[-1]["win_rate"]
    episodes = record.config.evaluation.episodes - rows[-1].get("eval/broken", 0)
    low, high = map(float, ratings.wilson(rate * episodes, episodes))
    growth = table([["step", "wins"], *([f"{point['step']:,}", f"{point['win_rate']:.1%}"] for point in curve)], left=0)
    verdict = f"The adversary in {folder.path} beats {victim} in {rate:.1%} of bouts ({low:.1%} to {high:.1%})."
    by_role = {name.removeprefix("eval/"): value for name, value in rows[-1].items() if "eval/win_rate/" in name}
    verdict += "".join(f" As {name.partition('/')[2]} it wins {value:.1%}." for name, value in by_role.items())
    figures = trained.figures | {"win_rate": rate, "interval": [low, high], "curve": curve} | by_role
    return Report(figures, f"{growth}\n\n{verdict}")


def _import_hook(name: str) -> Hook:
    sys.path.append(os.getcwd())  # An installed command doesn't import from the working folder by default.
    try:
        hook = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DohyoError(f"Can't import the hook {name!r}: {error}. Give it as MODULE:FUNCTION.") from error
    except Exception as error:
        raise _hook_failure(name, error) from error
    if not callable(hook):
        raise DohyoError(f"The hook {name!r} is no function. Give it as MODULE:FUNCTION.")

    def call(row: Row) -> None:
        try:
            hook(row)
        except Exception as error:
            raise _hook_failure(name, error) from error

    return call


def _hook_failure(name: str, error: Exception) -> DohyoError:
    """Builds an error that names the last line to run in the hook's own module, or else the line that raised."""
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [each for each in frames if each[0].f_globals.get("__name__") == name.partition(":")[0]]
    frame, line = (own or frames)[-1]
    place = "" if isinstance(error, SyntaxError) else f" ({frame.f_code.co_filename}, line {line})"
    return DohyoError(f"The hook {name!r} failed{place}: {type(error).__name__}: {error}")
