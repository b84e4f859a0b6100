"""Chooses the task, the engine, the seed and the way of sampling for a command that plays."""

import logging
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import arena
from agents.io.storage import StoredPolicy
from agents.policies.beta import Sampling
from arena.observations.settings import FIXED_BY_TRAINING
from arena.tasks import override_task, task_settings
from arena.utils.errors import DohyoError, unknown
from arena.utils.settings import flatten
from selfplay.cli import overrides
from selfplay.config import bodies
from selfplay.config.config import Config
from selfplay.config.recipes import resolve
from selfplay.store.folder import REGISTER_HINT
from selfplay.store.players import PUSHER

_PLAY_SETTINGS = ("task", "engine", "seed")
_log = logging.getLogger("dohyo")


def sampling_for(options: Namespace, policies: int) -> list[Sampling]:
    """Returns a β or a temperature for each policy. `--deterministic` needs no case, since the default β is 1."""
    flag, given = ("--temperature", options.temperature) if options.temperature else ("--beta", options.beta)
    if len(given) not in (1, policies):
        each = f", or one for each of its {policies} policies" * (policies > 1)
        raise DohyoError(f"This command takes one {flag}{each}, not {len(given)}.")
    return given * (policies // len(given))


def warn_of_fixed_observations(options: Namespace) -> None:
    given = flatten(options.overrides)
    for name in FIXED_BY_TRAINING:
        if (key := f"task.observations.{name}") in given:
            _log.warning("%s has no effect on playing, since a policy observes what it was trained on.", key)


def choose_evaluation_config(
    options: Namespace, trained: Mapping[str, StoredPolicy], needs_game: bool, changes: Mapping[str, Any] | None = None
) -> Config:
    """Returns the config to play with. Its task is the recipe's if one is given, and otherwise the policies' own.

    If `changes` are given, they replace the command's overrides.
    """
    if changes is not None:
        options = Namespace(**vars(options) | {"overrides": changes})
    else:
        warn_of_fixed_observations(options)
    config = _from_recipe(options, trained) if options.config else _from_policies(options, trained, needs_game)
    if needs_game and not is_game(config.task["name"]):
        raise DohyoError(f"The task {config.task['name']!r} has no opponent, so there are no bouts. Use `test`.")
    flags = {"engine": options.engine, "seed": options.seed}
    config = config.model_copy(update={"task": task_settings(config.task).for_evaluation().to_dict()})
    return config.model_copy(update={key: value for key, value in flags.items() if value is not None})


def _from_recipe(options: Namespace, trained: Mapping[str, StoredPolicy]) -> Config:
    """Uses the task of the recipe's last stage. If that has the built-in body, the first policy's robot replaces it."""
    recipe = options.recipe
    first = next((stored.task for stored in trained.values()), {})
    task = recipe.get("task")
    if bodies.robot_of(first).is_robot and isinstance(task, dict) and task.get("robot", {}).get("mjcf") == "":
        task = task | {"robot": first["robot"]}
        if is_game(task["name"]):
            task = bodies.bring_own(task, [stored.task for stored in trained.values()])
        recipe = recipe | {"task": task}
    config = resolve(overrides.apply(recipe, options.overrides))
    return config.model_copy(update={"task": config.stage_task(-1)})


def _from_policies(options: Namespace, trained: Mapping[str, StoredPolicy], needs_game: bool) -> Config:
    for key in options.overrides:
        if (section := key.partition(".")[0]) not in Config.model_fields:
            raise unknown("setting", section, _PLAY_SETTINGS)
        if section not in _PLAY_SETTINGS:
            raise DohyoError(f"{key} has no effect on playing. The settings that do are: {', '.join(_PLAY_SETTINGS)}.")
    # The pusher can play in any task, so it has no say in the choice.
    tasks = [stored.task for name, stored in trained.items() if name != PUSHER]
    for task in tasks:
        try:
            task_settings(task)
        except DohyoError as error:
            raise DohyoError(f"In the policy's task: {error} {REGISTER_HINT}") from error
    task = tasks[0] if tasks else {"name": "sumo" if trained else "stand"}
    if needs_game:
        games = [task for task in tasks if is_game(task["name"])]
        task = games[0] if games else override_task(task, {"name": "sumo"})
        task = bodies.bring_own(task, [stored.task for stored in trained.values()])
    config = Config.parse(overrides.apply({"task": task}, options.overrides))
    return config.model_copy(update={"task": task_settings(config.task).to_dict()})


def is_game(name: str) -> bool:
    """Whether the named task has two teams. Unlike `Task.is_game`, this doesn't need the task to be built."""
    return name in arena.TASKS and len(set(arena.TASKS[name].teams)) > 1
