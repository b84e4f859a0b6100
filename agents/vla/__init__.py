"""Vision-language-action (VLA) models, which choose a move from a picture, an instruction and a body's state."""

import pkgutil
from collections.abc import Callable

from agents.vla.interface import VLA, Decision, ModelSettings, Percept
from arena.utils.registry import Registry

__all__ = ["VLA", "VLAS", "Decision", "ModelSettings", "Percept"]

Loader = Callable[[str, ModelSettings], VLA]


def _later(name: str) -> Loader:
    """A loader that imports the model's class only when it is called, because PyTorch is optional."""
    return lambda model, settings: pkgutil.resolve_name(name)(model, settings)


VLAS: Registry[Loader] = Registry(
    "kind of model", {"hf": _later("agents.vla.chooser:Chooser"), "openvla": _later("agents.vla.openvla:OpenVLA")}
)
"""Loaders of models, by kind. The policy `KIND:NAME` is `VLAS[KIND](NAME, settings)`."""
