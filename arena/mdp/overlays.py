"""How a new value for `rewards`, `starts` or `endings` is combined with the value that a task already has.

All three follow one rule. A dict changes the entries that it names and keeps the others. A list replaces them all.
Either way, a term keeps the parameters that the new value doesn't mention.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pydantic

from arena.mdp import parameters
from arena.mdp.endings import ENDINGS
from arena.utils.errors import DohyoError, unknown
from arena.utils.settings import Names, merge, split_commas

KEYS = ("rewards", "starts", "endings")


def overlay(key: str, old: Any, new: Any) -> Any:
    """Combines `old` with `new`. The result is a list if either is a list, so it still replaces the task's defaults."""
    old, old_parameters = parameters.split(key, old)
    new, new_parameters = parameters.split(key, new)
    return parameters.join(key, _overlay_plain(key, old, new), merge(old_parameters, new_parameters))


def _overlay_plain(key: str, old: Any, new: Any) -> Any:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **new}
    if key == "endings":
        return _switch_endings(old, new) if isinstance(new, Mapping) else new
    if isinstance(new, Mapping):
        return list((_weights(key, old) | dict(new)).items())
    return list((dict.fromkeys(_weights(key, old), 0.0) | _weights(key, new)).items())


def spell_out(key: str, default: Any, given: Any) -> Any:
    """Returns the setting as it is stored: a list of endings, or a dict in which each dropped name has the weight 0."""
    value = overlay(key, default, given)
    return value if key == "endings" else dict(value)


def _weights(key: str, value: Any) -> dict[str, Any]:
    """Reads a dict, or a list whose items are `NAME=WEIGHT`, a pair of name and weight, or `NAME` for the weight 1."""
    if isinstance(value, Mapping):
        return dict(value)
    items = split_commas(value)
    weights: dict[str, Any] = {}
    for item in items if isinstance(items, Sequence) else [items]:
        match [part.strip() for part in item.split("=")] if isinstance(item, str) else item:
            case [str(name)]:
                weights[name] = 1.0
            case [str(name), weight]:
                weights[name] = weight
            case _:
                raise DohyoError(f"Each item of task.{key} is NAME or NAME=WEIGHT, and {item!r} is neither.")
    return weights


def _switch_endings(old: Any, switches: Mapping[str, Any]) -> list[str]:
    try:
        old_names = pydantic.TypeAdapter(Names).validate_python(old)
        changes = pydantic.TypeAdapter(dict[str, bool]).validate_python(switches)
    except pydantic.ValidationError as error:
        value = error.errors()[0]["input"]
        raise DohyoError(
            f"Impossible value {value!r} in task.endings: give a list of names, or a dict of True and False by name."
        ) from None
    for name, is_wanted in changes.items():
        # The task checks the names that remain, so only a misspelt name that is switched off would go unnoticed.
        if not is_wanted and name not in old_names and name not in ENDINGS:
            raise unknown("ending", name, ENDINGS)
    return [name for name, is_wanted in (dict.fromkeys(old_names, True) | changes).items() if is_wanted]
