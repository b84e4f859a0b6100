"""Typed, frozen settings. They are built from plain mappings, and their errors name the key at fault."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from arena.utils.errors import DohyoError, FileError, unknown

_LONG = 400  # characters. A longer text is shown as its hash.
Share = Annotated[float, pydantic.Field(ge=0, le=1)]


def split_commas(value: Any) -> Any:
    """Lets a list be written as `a,b` or, if it has one item, as `a`."""
    if isinstance(value, str):
        inner = value[1:-1] if value[:1] + value[-1:] in ("[]", "()") else value
        return [item.strip() for item in inner.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


Names = Annotated[
    tuple[Annotated[str, pydantic.Field(coerce_numbers_to_str=True)], ...], pydantic.BeforeValidator(split_commas)
]


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `base` updated with `overrides`. Nested mappings are merged too."""
    merged = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns the settings under dotted keys, for display or comparison.

    Sections in a list are numbered, and a very long text is replaced by its hash.
    """
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
            value = {str(index): item for index, item in enumerate(value)}
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            is_long = isinstance(value, str) and len(value) > _LONG and " " not in value
            flat[prefix + key] = f"sha256:{hashlib.sha256(value.encode()).hexdigest()[:12]}" if is_long else value
    return flat


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> list[str]:
    """Describes each setting that differs. Names come first, since they often explain the other differences."""
    old = flatten(there)
    new = flatten(here)
    keys = sorted((key for key in old | new if old.get(key) != new.get(key)), key=lambda key: not key.endswith(".name"))
    return [f"{key} is {old.get(key)} there, not {new.get(key)}" for key in keys]


class Settings(pydantic.BaseModel):
    """The base class of every section of a config."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, overrides: Mapping[str, Any], section: str = "") -> Self:
        """Returns the defaults updated with `overrides`. Errors put `section` before the name of a key."""
        defaults = cls().to_dict()
        try:
            return cls.model_validate(merge(defaults, overrides))
        except pydantic.ValidationError as error:
            raise _explain(error, defaults, section) from None

    def to_dict(self) -> dict[str, Any]:
        """Returns these settings as JSON data."""
        return self.model_dump(mode="json")


def _explain(error: pydantic.ValidationError, defaults: Any, section: str) -> DohyoError:
    problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), FileError):
        return cause
    path = [section] * bool(section) + [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        for part in problem["loc"][:-1]:
            defaults = defaults[0] if isinstance(part, int) else defaults[part]
        return unknown("setting", path[-1], defaults, prefix="".join(f"{part}." for part in path[:-1]))
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    value = "" if isinstance(problem["input"], Mapping) else f" {problem['input']!r}"
    return DohyoError(f"Impossible value{value} for {'.'.join(path) or 'the config'}: {reason}.")
