"""Typed, frozen settings, built from plain mappings with errors that name the key."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from arena.errors import DohyoError, unknown

Share = Annotated[float, pydantic.Field(ge=0, le=1)]


def split_commas(value: Any) -> Any:
    """Lets a list be spelled `a,b` or, if it has one item, `a`."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(split_commas)]


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `overrides` laid over it, section by section."""
    merged = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if nested else value
    return merged


class Settings(pydantic.BaseModel):
    """Base of every config section."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, overrides: Mapping[str, Any], section: str = "") -> Self:
        """The defaults with `overrides` laid over them. `section` prefixes keys in errors."""
        defaults = cls().to_dict()
        try:
            return cls.model_validate(merge(defaults, overrides))
        except pydantic.ValidationError as error:
            raise _explain(error, defaults, section) from None

    def to_dict(self) -> dict[str, Any]:
        """These settings as JSON data."""
        return self.model_dump(mode="json")


def _explain(error: pydantic.ValidationError, defaults: Any, section: str) -> DohyoError:
    problem = error.errors()[0]
    path = [section] * bool(section) + [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        for part in problem["loc"][:-1]:
            defaults = defaults[0] if isinstance(part, int) else defaults[part]
        return unknown("setting", path[-1], defaults, prefix="".join(f"{part}." for part in path[:-1]))
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    value = "" if isinstance(problem["input"], Mapping) else f" {problem['input']!r}"
    return DohyoError(f"Impossible value{value} for {'.'.join(path) or 'the config'}: {reason}.")
