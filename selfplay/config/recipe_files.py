"""Finds and runs the Python files that hold recipes."""

import ast
import importlib.util
import sys
import traceback
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arena.utils.errors import DohyoError, unknown
from selfplay.config.recipes import plain
from selfplay.utils.files import absolute, in_bucket

# The folder is found by its path and not imported, because many projects have their own `configs` package.
_SHIPPED = Path(__file__).parents[2] / "configs"


def find(name: str) -> Path:
    """The path of a recipe. `name` is a file, or a shipped recipe as `arena`, `arena.py` or `configs/arena.py`."""
    if absolute(name).is_file():
        return absolute(name)
    if Path(name).parent not in (Path(), Path("configs")):
        raise DohyoError(f"There is no config file at {absolute(name)}.")
    return _shipped(Path(name).name.removesuffix(".py"))


def shipped_config(name: str) -> ConfigDict:
    """One of Dohyo's own recipes, such as `arena`, to train or to build on."""
    return ConfigDict(load(_shipped(name)), type_safe=False)


def summaries() -> dict[str, str]:
    """The first line of each shipped recipe's docstring, by the recipe's name. No recipe is run."""
    return {name: _summary(path) for name, path in _shipped_files().items()}


def _summary(path: Path) -> str:
    try:
        docstring = ast.get_docstring(ast.parse(path.read_bytes())) or ""
    except (OSError, SyntaxError, ValueError):  # In a clone, one half-written recipe must not stop every command.
        return "This file can't be read as Python."
    return docstring.partition("\n")[0]


def _shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("[!_]*.py"))}


def _shipped(name: str) -> Path:
    shipped = _shipped_files()
    if name not in shipped:
        raise unknown("config", name, shipped)
    return shipped[name]


def load(path: Path) -> dict[str, Any]:
    """Returns the result of the file's `get_config()` as plain data. The file can import modules beside it."""
    folder = path.parent if in_bucket(path) else path.resolve().parent
    # The folder goes last on the path, so that a recipe called `arena.py` doesn't hide the package `arena`.
    if folder != _SHIPPED.resolve() and str(folder) not in sys.path:
        sys.path.append(str(folder))
    loader = SourceFileLoader(f"dohyo_recipe_{path.stem}", str(path))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(loader.name, loader))
    module.__file__ = str(path)
    sys.modules[loader.name] = module
    try:
        loader.exec_module(module)
        recipe = plain(module.get_config()) if hasattr(module, "get_config") else None
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise DohyoError(f"The config failed ({place}): {type(error).__name__}: {error}") from error
    if not isinstance(recipe, Mapping):
        raise DohyoError(f"{path} must define get_config(), which returns a ConfigDict.")
    return dict(recipe)
