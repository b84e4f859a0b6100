"""Each setting's value and meaning, for `dohyo config` and for the manual. The meaning is the field's docstring."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agents.registry import agent_settings
from arena.mdp import parameters
from arena.mdp.endings import ENDINGS
from arena.mdp.rewards import REWARDS
from arena.mdp.settings import HumanoidSettings
from arena.mdp.starts import STARTS
from arena.mdp.terms import Terms
from arena.tasks import TASKS, task_settings
from arena.utils.settings import Settings, flatten
from selfplay.config.config import Config


class Entry(NamedTuple):
    """One setting. A table such as `task.rewards` is one entry, with a value for each of its keys."""

    key: str
    values: dict[str, Any]
    """The values, by dotted key."""
    meaning: str


def describe(settings: Settings, prefix: str = "") -> Iterator[Entry]:
    """Lists every setting in `settings` and in its sections. `prefix` goes before each key."""
    for name, plain in settings.to_dict().items():
        key = prefix + name
        value = getattr(settings, name)
        if _is_section(value):
            yield from describe(value, f"{key}.")
        elif isinstance(value, tuple) and value and all(map(_is_section, value)):
            for index, section in enumerate(value):
                yield from describe(section, f"{key}.{index}.")
        else:
            yield Entry(key, flatten({key: plain}) or {key: plain}, _meaning(type(settings), name))


def describe_run(config: Config) -> Iterator[Entry]:
    """Lists a run's settings, with those of its task and its agent. A stage lists the task settings that it changes."""
    stages = {f"stages.{index}.task": index for index in range(len(config.stages))}
    for entry in describe(config):
        if entry.key == "task":
            yield from _describe_task(config.task, "task.")
        elif entry.key == "agent":
            yield from describe(agent_settings(config.agent), "agent.")
        elif entry.key in stages:
            yield from _describe_stage_task(config, stages[entry.key])
        else:
            yield entry


def _describe_task(task: Mapping[str, Any], prefix: str) -> Iterator[Entry]:
    """Lists a task's settings. The meanings of its rewards, starts and endings also list their terms' parameters."""
    settings = task_settings(task)
    notes = {}
    if isinstance(settings, HumanoidSettings):
        notes = {prefix + terms.key: _parameters_note(terms, settings) for terms in (REWARDS, STARTS, ENDINGS)}
    for entry in describe(settings, prefix):
        yield entry._replace(meaning=entry.meaning + notes.get(entry.key, ""))


def _parameters_note(terms: Terms[Any, Any], settings: HumanoidSettings) -> str:
    chosen = getattr(settings, terms.key)
    names = [name for name in chosen if not isinstance(chosen, Mapping) or chosen[name]]
    listed = [
        f"{name}.{each.name}" + ("" if each.default is each.empty else f"={each.default!r}")
        for name in names
        for each in parameters.declared(terms.find(TASKS[settings.name], name, settings.name)).values()
    ]
    return f" The parameters, with their defaults, are: {', '.join(listed)}." if listed else ""


def _describe_stage_task(config: Config, stage: int) -> Iterator[Entry]:
    prefix = f"stages.{stage}.task."
    inherited = list(_describe_task(config.task, prefix))
    for entry in _describe_task(config.stage_task(stage), prefix):
        if entry.key == f"{prefix}name" or entry not in inherited:
            yield entry


def _is_section(value: Any) -> bool:
    """Settings without docstrings of their own, such as the body's masses, are described together as one table."""
    return isinstance(value, Settings) and any(_meaning(type(value), name) for name in type(value).model_fields)


def _meaning(model: type[Settings], name: str) -> str:
    """The field's docstring. A subclass that only changes the default inherits it."""
    for base in model.__mro__:
        field = base.model_fields.get(name) if issubclass(base, Settings) else None
        if field is not None and field.description:
            return " ".join(field.description.split())
    return ""
