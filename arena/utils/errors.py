"""The errors that Dohyo raises for problems that a user can fix."""

import contextlib
import difflib
import importlib.metadata
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path


class DohyoError(ValueError):
    """A problem that the user can fix. Its message names the cause and says what to do."""


class FileError(DohyoError):
    """A problem in a file that a setting names, as opposed to a problem in the setting's value."""


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> DohyoError:
    """Returns the error for a name that is not among `known`. It suggests the most similar name."""
    choices = sorted(known)
    sided = [choice for choice in choices if choice in (f"left_{name}", f"right_{name}")]
    nearest = sided or difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"Did you mean {prefix + nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return DohyoError(f"Unknown {kind} {prefix + name!r}. {hint}")


def mistakes_in(task: str, mistakes: list[str]) -> DohyoError:
    """Returns the error that lists what is wrong with a user's task."""
    count = "a mistake" if len(mistakes) == 1 else f"{len(mistakes)} mistakes"
    return DohyoError("\n- ".join([f"The task {task!r} has {count}:", *mistakes]))


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turns a failed import of an optional library into an error that says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        cure = f"Install it with: {install_command(extra)}"
        raise DohyoError(f"This needs {error.name}, which comes with the {extra} extra. {cure}") from error


def install_command(extra: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *_requirements(extra)])


def _requirements(extra: str) -> list[str]:
    """Lists the libraries of an extra, as arguments for pip. `dohyo[EXTRA]` would fail, since Dohyo isn't on PyPI."""
    try:
        listed = importlib.metadata.requires("dohyo") or []
    except importlib.metadata.PackageNotFoundError:
        listed = []
    libraries = [line.partition(";")[0].strip() for line in listed if re.search(rf"extra == ['\"]{extra}['\"]", line)]
    return libraries or [f"{Path(__file__).parents[2]}[{extra}]"]  # A clone can run without being installed.
