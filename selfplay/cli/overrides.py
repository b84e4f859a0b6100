"""Parses the flags `--config.KEY=VALUE`, and applies them to a recipe."""

import ast
import copy
import itertools
import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from arena.tasks import override_task
from arena.utils.errors import DohyoError
from arena.utils.settings import flatten
from selfplay.config import dotted_keys, tuning

_PREFIX = "--config."
_FREE_TEXT = re.compile(
    r"task\.(robot|rival)\.(mjcf|root|stance)|policy|opponent|instruction|model\.prompt|phases\.\d+\.(name|instruction)"
)
"""Keys whose values are text even if they look like numbers."""
_log = logging.getLogger("dohyo")


def extract(arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Returns the remaining arguments, and the overrides by key. If a key is repeated, its last value counts."""
    others, overrides, rest = [], {}, iter(arguments)
    for argument in rest:
        if not argument.startswith(_PREFIX):
            others.append(argument)
            continue
        flag, equals, text = argument.partition("=")
        if not equals and (text := next(rest, "--")).startswith("--"):
            raise DohyoError(f"{flag} needs a value, as in {flag}=VALUE.")
        key = dotted(flag.removeprefix(_PREFIX))
        overrides[key] = text if _FREE_TEXT.fullmatch(key) else _value(text)
    return others, overrides


def dotted(key: str) -> str:
    """Rewrites an index such as `stages[0]` as `stages.0`."""
    return re.sub(r"\[(\d+)\]", r".\1", key)


def axis(flag: str, text: str) -> tuple[str, list[Any]]:
    """Returns the key and the list of values in `KEY=VALUE,VALUE…`."""
    key, _, values = text.removeprefix("config.").partition("=")
    if not (key := dotted(key.strip())) or not values.strip(", "):
        raise DohyoError(f"{flag} takes KEY=VALUE,VALUE…, not {text!r}.")
    return key, _several(values)


def _several(text: str) -> list[Any]:
    """Splits the text at the commas that are outside all brackets, and parses each part."""
    depths = itertools.accumulate((letter in "([{") - (letter in ")]}") for letter in text)
    cuts = [index for index, depth in enumerate(depths) if text[index] == "," and not depth]
    parts = (text[start + 1 : end].strip() for start, end in itertools.pairwise([-1, *cuts, len(text)]))
    return [_value(part) for part in parts if part]


def _value(text: str) -> Any:
    """Parses a Python literal, or else returns the text. The setting later converts the value to its own type."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def apply(recipe: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of the recipe with the overrides. Naming another task or agent drops the old one's settings."""
    result = copy.deepcopy(dict(recipe))
    if "task.name" in overrides:
        result["task"] = override_task(result.get("task", {}), {"name": overrides["task.name"]})
    if overrides.get("agent.name", name := result.get("agent", {}).get("name")) != name:
        result["agent"] = {}
    for key, value in overrides.items():
        dotted_keys.assign(result, key, value)
        tuning.unmark(result, key)
        if key in ("task.robot.mjcf", "task.rival.mjcf"):  # Naming a file makes Dohyo read it again.
            result["task"][key.split(".")[1]].pop("stored", None)
    _warn_of_stages(result, overrides)
    return result


def _warn_of_stages(recipe: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """Warns of each override of the agent that a stage replaces with a value of its own."""
    settings = flatten({"stages": recipe.get("stages")})
    for key in overrides:
        for own in settings.keys() - overrides.keys():
            if key.startswith("agent.") and re.fullmatch(rf"stages\.\d+\.{re.escape(key)}", own):
                _log.warning("One stage has its own %s. To change that too, set --config.%s.", key, own)
