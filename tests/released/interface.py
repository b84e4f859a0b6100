"""Describes the public interface as JSON data, and finds what would break a program written against an older one."""

import ast
import dataclasses
import importlib
import inspect
import textwrap
import typing
from pathlib import Path

import gymnasium
import pydantic

import agents
import arena
import selfplay
from arena.utils.registry import Registry
from selfplay.cli import flags
from selfplay.config.config import Config
from selfplay.study.config import StudyConfig
from selfplay.study.teaching import Lessons

_PACKAGES = ("arena", "agents", "selfplay", "dohyo_bot")
_MODULES = (
    *_PACKAGES,
    "agents.vla",
    "selfplay.study",
    *(f"selfplay.adapters.{name}" for name in ("gymnasium", "pettingzoo", "brax", "wandb")),
)
_OTHER_NAMES = ("selfplay.study.config.StudyConfig", "launch.main")
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")
REQUIRED, OPTIONAL = "<required>", "<optional>"


def public_names():
    exported = [f"{module}.{name}" for module in _MODULES for name in importlib.import_module(module).__all__]
    return [*exported, *_OTHER_NAMES]


def find(name):
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def members(name):
    """The entries of a registry, or the public methods, fields and attributes of a class."""
    thing = find(name)
    if isinstance(thing, Registry):
        return sorted(thing)
    if not inspect.isclass(thing):
        return []
    found = set()
    for base in filter(_is_ours, thing.__mro__):
        found |= {*vars(base), *inspect.get_annotations(base), *_assigned_to_self(base)}
    return sorted(member for member in found if not member.startswith(("_", "model_")))


def signatures(name):
    """The parameters of a function, or of a class and each of its methods, by dotted name."""
    thing = find(name)
    if inspect.isclass(thing):
        callables = {f"{name}.{member}": getattr(thing, member, None) for member in members(name)}
        callables = {key: method for key, method in callables.items() if inspect.isroutine(method) and callable(method)}
        if not issubclass(thing, pydantic.BaseModel | Exception):  # The defaults of settings may change.
            callables[name] = thing
    else:
        callables = {name: thing} if callable(thing) else {}
    return {key: parameters(function) for key, function in callables.items()}


def parameters(function):
    """The name, kind and default of each parameter. A default that is no plain value is only `OPTIONAL`."""

    def default(parameter):
        if parameter.default is parameter.empty:
            return OPTIONAL if parameter.kind.name in _VARIADIC else REQUIRED
        return parameter.default if isinstance(parameter.default, str | int | float) else OPTIONAL

    return [[each.name, each.kind.name, default(each)] for each in inspect.signature(function).parameters.values()]


def broken_calls(old, new):
    """The ways in which a call that suits the `old` parameters would fail, or mean something else, with the `new`."""
    faults = []
    by_name = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if kind in _VARIADIC:
            if kind not in [new_kind for _, new_kind, _ in new]:
                faults.append(f"*{name} is gone")
        elif name not in by_name:
            faults.append(f"{name} is gone")
        else:
            new_place, new_kind, new_default = by_name[name]
            if new_kind not in (kind, "POSITIONAL_OR_KEYWORD") or (kind in _POSITIONAL and new_place != place):
                faults.append(f"{name} has moved")
            if default not in (REQUIRED, new_default) and (default != OPTIONAL or new_default == REQUIRED):
                faults.append(f"the default of {name} has changed")
    old_names = [name for name, _, _ in old]
    faults += [
        f"{name} is new and required" for name, _, default in new if default == REQUIRED and name not in old_names
    ]
    return faults


def command_lines():
    """For each command, how many values each flag and positional argument takes, and which of them are required."""
    described = {}
    for command, parser in flags.parsers()[1].items():
        actions = parser._actions
        counts = {action: 1 if action.nargs is None else action.nargs for action in actions}
        positionals = [action for action in actions if not action.option_strings]
        takes = {flag: counts[action] for action in actions for flag in action.option_strings}
        takes |= {f"argument {place}": counts[action] for place, action in enumerate(positionals)}
        required = [action.option_strings[0] for action in actions if action.option_strings and action.required]
        required += [
            f"argument {place}" for place, action in enumerate(positionals) if counts[action] not in ("*", "?")
        ]
        described[command] = {"takes": takes, "requires": required}
    return described


def config_keys():
    """The dotted keys of each kind of config. A key that has fixed choices is also listed as `key=choice` for each."""
    models = {"run": Config, "study": StudyConfig, "teach": Lessons}
    models |= {f"task {name}": arena.TASKS[name].Settings for name in arena.TASKS}
    models |= {f"agent {name}": agents.AGENTS[name].Settings for name in agents.AGENTS}
    return {name: sorted(set(_keys(model))) for name, model in models.items()}


def recipes():
    return sorted(path.stem for path in Path(selfplay.__file__).parents[1].glob("configs/[!_]*.py"))


def gymnasium_ids():
    """The task that each id makes."""
    importlib.import_module("selfplay.adapters.gymnasium")
    return {name: spec.kwargs["task"] for name, spec in gymnasium.registry.items() if spec.namespace == "dohyo"}


def _keys(annotation, key=""):
    if inspect.isclass(annotation) and issubclass(annotation, pydantic.BaseModel):
        for name, field in annotation.model_fields.items():
            inner = f"{key}.{name}".removeprefix(".")
            yield inner
            yield from _keys(field.annotation, inner)
    elif typing.get_origin(annotation) is typing.Literal:
        yield from (f"{key}={choice}" for choice in typing.get_args(annotation))
    else:
        for argument in typing.get_args(annotation):
            yield from _keys(argument, key)


def _is_ours(cls):
    return cls.__module__.partition(".")[0] in _PACKAGES


def _assigned_to_self(cls):
    if dataclasses.is_dataclass(cls) or issubclass(cls, pydantic.BaseModel):
        return set()
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls))))
    stores = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    return {node.attr for node in stores if isinstance(node.value, ast.Name) and node.value.id == "self"}
