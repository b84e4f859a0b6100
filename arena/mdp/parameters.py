"""The parameters of reward terms, starts and endings: how a config writes them, and how they are checked.

A term's parameters are its function's arguments after the first two. In a config, a dict of them takes the place of the
term's weight, which is then the entry `weight`. In a list of endings, such a dict also holds the ending's `name`.
"""

import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pydantic

from arena.utils.errors import DohyoError, unknown
from arena.utils.settings import split_commas

Parameters = dict[str, dict[str, Any]]
"""The values that a config gives, by the name of the term and then of the parameter."""
_WEIGHT = "weight"
_NAME = "name"
_FINITE = pydantic.ConfigDict(allow_inf_nan=False)


def split(key: str, value: Any) -> tuple[Any, Parameters]:
    """Separates the value of the setting `key` into what it would be without parameters, and those parameters."""
    found: Parameters = {}

    def take(name: str, entry: Mapping[str, Any], own: str) -> None:
        if parameters := {parameter: each for parameter, each in entry.items() if parameter != own}:
            found[name] = parameters

    if isinstance(value, Mapping):
        plain = {}
        for name, entry in value.items():
            if not isinstance(entry, Mapping):
                plain[name] = entry
            elif key == "endings":
                plain[name] = True
                take(name, entry, own="")
            else:
                plain |= {name: entry[_WEIGHT]} if _WEIGHT in entry else {}
                take(name, entry, own=_WEIGHT)
        return plain, found
    if not isinstance(value, list | tuple):
        return value, found
    items: list[Any] = []
    for item in value:
        match item:
            case {"name": str(name)} if key == "endings":
                items.append(name)
                take(name, item, own=_NAME)
            case [str(name), Mapping() as entry] if key != "endings":
                items.append((name, entry.get(_WEIGHT, 1.0)))
                take(name, entry, own=_WEIGHT)
            case _:
                items.append(item)
    return items, found


def join(key: str, plain: Any, parameters: Parameters) -> Any:
    """The inverse of `split`. A term without parameters keeps its short form, as a bare weight or name."""
    if not parameters:
        return plain
    if key == "endings" and isinstance(plain, Mapping):
        return {name: parameters.get(name, True) if is_on is True else is_on for name, is_on in plain.items()}
    if key == "endings":
        names = split_commas(plain)
        return [{_NAME: name, **parameters[name]} if name in list(parameters) else name for name in names]
    is_list = not isinstance(plain, Mapping)
    weights = dict.fromkeys(parameters if is_list else (), 0.0) | dict(plain)
    whole = {name: ({_WEIGHT: weights[name]} if name in weights else {}) | own for name, own in parameters.items()}
    return list((weights | whole).items()) if is_list else weights | whole


def as_json(parameters: Parameters) -> Parameters:
    """Returns the parameters as a run stores them, so that they are equal when it resumes."""
    return json.loads(json.dumps(parameters, default=lambda value: np.asarray(value).tolist()))


def declared(term: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Returns the parameters that a term takes, by name."""
    arguments = list(inspect.signature(term).parameters.values())[2:]
    return {each.name: each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def check(term: Callable[..., Any], given: Mapping[str, Any], setting: str) -> dict[str, Any]:
    """Returns the `given` parameters, converted to the types that `term` declares. `setting` is used in errors."""
    known = declared(term)
    for name in given.keys() - known.keys():
        if not known:
            raise DohyoError(f"{setting} takes no parameters, so {setting}.{name} would have no effect.")
        raise unknown("parameter", str(name), known, prefix=f"{setting}.")
    outer = inspect.signature(term, follow_wrapped=False).parameters  # A decorator may supply an argument itself.
    for name, argument in known.items():
        if argument.default is argument.empty and name in outer and name not in given:
            raise DohyoError(f"The parameter {setting}.{name} has no default. Give it a value.")
    return {name: _convert(value, _type_of(term, known[name]), f"{setting}.{name}") for name, value in given.items()}


def _type_of(term: Callable[..., Any], argument: inspect.Parameter) -> Any:
    """The argument's annotation. Without one, it is a number, a switch or a text if its default is."""
    if argument.annotation is argument.empty:
        return {bool: bool, int: int | float, float: float, str: str}.get(type(argument.default), Any)
    holder = types.SimpleNamespace(__annotations__={argument.name: argument.annotation})
    names = getattr(inspect.unwrap(term), "__globals__", {})
    return typing.get_type_hints(holder, names, include_extras=True)[argument.name]


def _convert(value: Any, annotation: Any, setting: str) -> Any:
    try:
        return pydantic.TypeAdapter(annotation, config=_FINITE).validate_python(value)
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "it should")
        raise DohyoError(f"Impossible value {value!r} for {setting}: {reason}.") from None
