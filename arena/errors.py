"""The one error that Dohyo raises for things a user can put right."""

import difflib
from collections.abc import Iterable


class DohyoError(ValueError):
    """A mistake or a mishap whose message names the cause and the cure."""


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> DohyoError:
    """The error for a name that isn't among `known`, suggesting the nearest one."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"Did you mean {prefix + nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return DohyoError(f"Unknown {kind} {prefix + name!r}. {hint}")
