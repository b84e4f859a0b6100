"""The one error that Dohyo raises for things a user can put right."""

import contextlib
import difflib
import importlib.metadata
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path


class DohyoError(ValueError):
    """A mistake or a mishap whose message names the cause and the cure."""


class FileError(DohyoError):
    """One that lies in a file which a setting names, and not in the setting."""


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> DohyoError:
    """The error for a name that isn't among `known`, suggesting the nearest one."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"Did you mean {prefix + nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return DohyoError(f"Unknown {kind} {prefix + name!r}. {hint}")


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the import of a library that only one of Dohyo's extras installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        cure = f"Install it with: {shlex.join([sys.executable, '-m', 'pip', 'install', *_requirements(extra)])}"
        raise DohyoError(f"This needs {error.name}, which comes with the {extra} extra. {cure}") from error


def _requirements(extra: str) -> list[str]:
    """What pip must be given for an extra. It is never `dohyo[EXTRA]`, since Dohyo isn't on PyPI."""
    try:
        listed = importlib.metadata.requires("dohyo") or []
    except importlib.metadata.PackageNotFoundError:
        listed = []
    libraries = [line.partition(";")[0].strip() for line in listed if re.search(rf"extra == ['\"]{extra}['\"]", line)]
    return libraries or [f"{Path(__file__).parents[2]}[{extra}]"]  # A clone can run without being installed.
