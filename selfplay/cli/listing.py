"""The command that lists a task's features. It takes the parsed options, and its docstring is its help."""

import textwrap
from argparse import Namespace
from typing import Any

import arena
from arena.observations.selection import Entry, groups
from arena.utils.errors import DohyoError
from selfplay.cli import overrides
from selfplay.cli.reports import Report, table
from selfplay.config.recipes import resolve

_WIDTH = 76  # characters of a group's entries that the table shows


def features(options: Namespace) -> Report:
    """Lists the features of each stage's task, and says which of them the actor and the critic observe."""
    if not options.config:
        raise DohyoError("Name a recipe, as in `dohyo features --config=sumo`. `dohyo train --help` lists them.")
    config = resolve(overrides.apply(options.recipe, options.overrides))
    stages = [_describe(arena.make(engine="native", **config.stage_task(index))) for index in range(len(config.stages))]
    texts = dict.fromkeys(map(_text, stages))  # Stages that observe the same are shown once.
    return Report({"stages": stages}, "\n\n".join([*texts, "--json prints the full name of every entry."]))


def _describe(task: arena.Task) -> dict[str, Any]:
    spaces = task.spaces
    catalogue = task.observer.catalogue if isinstance(task, arena.HumanoidTask) else None
    return {
        "task": task.settings.name,
        "default": catalogue.default if catalogue else spaces.features,
        "optional": catalogue.optional if catalogue else (),
        "actor": spaces.features,
        "critic": spaces.critic or spaces.features,
    }


def _text(stage: dict[str, Any]) -> str:
    sources = stage["default"] + stage["optional"]
    observed = [{Entry.parse(name, sources).source for name in stage[who]} for who in ("actor", "critic")]
    rows: list[list[Any]] = [["feature", "kind", "entries", "size", "actor", "critic"]]
    for kind in ("default", "optional"):
        for group, names in groups(stage[kind]).items():
            parts = dict.fromkeys(name.split(".")[1] for name in names if "." in name)
            entries = textwrap.shorten(" ".join(parts), _WIDTH, placeholder=" …")
            rows.append([group, kind, entries, len(names), *(len(seen.intersection(names)) for seen in observed)])
    sizes = f"the actor has {len(stage['actor'])} inputs, and the critic has {len(stage['critic'])}"
    return f"In {stage['task']}, {sizes}.\n{table(rows, left=3)}"
