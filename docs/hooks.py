"""A MkDocs hook that fills the page of settings from the code. `mkdocs.yml` names it."""

from collections.abc import Iterable, Iterator
from typing import Any

import agents
import arena
from arena.mdp.settings import HumanoidSettings
from selfplay.config.config import Config
from selfplay.config.meanings import Entry, describe
from selfplay.study.config import StudyConfig
from selfplay.study.teaching import Lessons

MARKER = "<!-- The settings are generated here. -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace(MARKER, "\n\n".join(_sections())) if MARKER in markdown else markdown


def _sections() -> Iterator[str]:
    yield "## A run"
    yield _table(describe(Config()))

    yield "## Tasks"
    yield "Every humanoid task has these settings. Each task's own table lists what it adds or changes."
    shared = list(describe(HumanoidSettings(), "task."))
    yield _table(entry for entry in shared if entry.key != "task.name")
    for name in arena.TASKS:
        yield f"### The task `{name}`"
        yield _table(entry for entry in describe(arena.TASKS[name].Settings(), "task.") if entry not in shared)

    yield "## Agents"
    for name in agents.AGENTS:
        yield f"### The agent `{name}`"
        yield _table(describe(agents.AGENTS[name].Settings(), "agent."))

    yield "## A safety study"
    yield _table(describe(StudyConfig()))
    yield "## Teaching a guide"
    yield _table(describe(Lessons()))


def _table(entries: Iterable[Entry]) -> str:
    rows = [f"| `{entry.key}` | {_defaults(entry)} | {entry.meaning} |" for entry in entries]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])


def _defaults(entry: Entry) -> str:
    """The value, or a line for each key of a table."""
    names = [f"{key.removeprefix(entry.key + '.')}=" if key != entry.key else "" for key in entry.values]
    values = zip(names, entry.values.values(), strict=True)
    return "<br>".join(f"`{name}{value!r}`" for name, value in values)
