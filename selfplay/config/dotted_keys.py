"""Sets one value of a recipe by its dotted key, such as `stages.0.share`."""

import re
from typing import Any

from arena.mdp import overlays
from arena.utils.errors import DohyoError

_PART = re.compile(rf"(?:stages\.\d+\.)?task\.(?:{'|'.join(overlays.KEYS)})\.([^.\d][^.]*)(?:\.([^.]+))?")
"""Keys that name one reward term, start or ending, or a parameter of one."""


def assign(recipe: dict[str, Any], key: str, value: Any) -> None:
    """Changes the recipe in place, and adds the sections that it lacks. Lists are counted from 0."""
    section: Any = recipe
    parts = key.split(".")
    if (term := _PART.fullmatch(key)) and term[2]:
        value = {parts.pop(): value}
    for depth, part in enumerate(parts):
        index: str | int = part
        if isinstance(section, list) and part.isdecimal() and int(part) < len(section):
            index = int(part)
        elif not isinstance(section, dict):
            found = f"a list of {len(section)}, counted from 0" if isinstance(section, list) else repr(section)
            raise DohyoError(f"Can't set {key}, because {'.'.join(parts[:depth])} is {found}.")
        if depth == len(parts) - 2 and term and section.get(index) is not None:
            section[index] = overlays.overlay(part, section[index], {parts[-1]: value})
            return
        if depth == len(parts) - 1:
            section[index] = value
        else:
            section = section[index] if isinstance(index, int) else section.setdefault(index, {})
