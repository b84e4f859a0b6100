"""Policy files."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from agents.policies.controller import Controller
from agents.policies.policy import Policy
from arena.mdp.commands import Table
from arena.utils import archives

FORMAT = 1
MAX_BYTES = 2**30
_NAMES = ("features", "actions", "roles", "entities")
_FLAGS = ("discrete", "symmetric")
_ARRAYS = ("layers", "log_std", "obs_mean", "obs_std")
DESCRIPTION = ("step", "task", "controller", *_NAMES, *_FLAGS)


class StoredPolicy(NamedTuple):
    policy: Policy
    task: dict[str, Any]
    """The settings of the task that it was trained in."""
    step: int
    controller: Controller | None = None
    """What its actions are commands to."""


def encode(stored: StoredPolicy) -> bytes:
    description, arrays = take_apart(stored)
    return archives.encode({"kind": "policy", "format": FORMAT} | description, arrays)


def load(path: Path) -> StoredPolicy:
    with archives.explaining_damage(path, "policy"):
        return put_together(*archives.read(path, "policy", FORMAT, MAX_BYTES))


def take_apart(stored: StoredPolicy) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its description as JSON data, and its arrays by name."""
    description, arrays = _split(stored.policy)
    if (controller := stored.controller) is not None:
        own, arrays["controller"] = _split(controller.policy)
        description["controller"] = own | {"table": controller.table.to_dict(), "repeat": controller.repeat}
    description |= {"step": stored.step, "task": stored.task}
    return description, jax.device_get(traverse_util.flatten_dict(arrays, sep="/"))


def put_together(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> StoredPolicy:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("its weights aren't finite")
    tree, controller = jax.tree.map(jnp.asarray, traverse_util.unflatten_dict(arrays, sep="/")), None
    if below := description.get("controller"):
        controller = Controller(_join(below, tree["controller"]), Table(**below["table"]), max(1, below["repeat"]))
    return StoredPolicy(_join(description, tree), description["task"], description["step"], controller)


def _split(policy: Policy) -> tuple[dict[str, Any], dict[str, Any]]:
    return {key: getattr(policy, key) for key in _NAMES + _FLAGS}, {key: getattr(policy, key) for key in _ARRAYS}


def _join(description: dict[str, Any], arrays: dict[str, Any]) -> Policy:
    names: dict[str, Any] = {key: tuple(description[key]) for key in _NAMES if key in description}
    return Policy(**{key: arrays[key] for key in _ARRAYS}, **{key: description[key] for key in _FLAGS}, **names)
