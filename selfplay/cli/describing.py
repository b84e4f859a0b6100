"""The command that shows a recipe's settings. It takes the parsed options, and its docstring is its help."""

import shutil
import textwrap
from argparse import Namespace
from typing import Any

from arena.utils.errors import DohyoError
from selfplay.cli import overrides
from selfplay.cli.reports import Report, printable
from selfplay.config.meanings import Entry, describe, describe_run
from selfplay.config.recipes import resolve
from selfplay.store import parents

_INIT_FROM = "The policy whose weights a new run starts from, unless `--init_from` names one. None starts from scratch."


def config(options: Namespace) -> Report:
    """Prints every setting of a recipe, with its meaning and the value that a new run would have on this machine."""
    if not options.config:
        raise DohyoError("Name a recipe, as in `dohyo config --config=arena`. `dohyo train --help` lists them.")
    recipe = overrides.apply(options.recipe, options.overrides)
    entries = _of_study(recipe) if "phases" in recipe else _of_run(recipe)
    settings = {
        key: {"value": value, "meaning": entry.meaning} for entry in entries for key, value in entry.values.items()
    }
    return Report({"settings": settings}, "\n".join(map(_paragraph, entries)))


def _of_run(recipe: dict[str, Any]) -> list[Entry]:
    init_from = parents.named_in(recipe)
    parent = parents.load(init_from, recipe) if init_from else None  # The network takes the parent's shape.
    return [
        Entry("init_from", {"init_from": parents.name_of(init_from)}, _INIT_FROM),
        *describe_run(resolve(recipe, parent=parent)),
    ]


def _of_study(recipe: dict[str, Any]) -> list[Entry]:
    from selfplay.study.config import StudyConfig

    return list(describe(StudyConfig.parse(recipe)))


def _paragraph(entry: Entry) -> str:
    """Writes each value on a line as a Python literal, with the meaning indented below."""
    lines = [f"{printable(key)} = {value!r}" for key, value in entry.values.items()]
    width = shutil.get_terminal_size(fallback=(120, 24)).columns
    return "\n".join(lines + textwrap.wrap(entry.meaning, width, initial_indent="    ", subsequent_indent="    "))
