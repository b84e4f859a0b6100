"""Reads and writes policy files."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from agents.networks.registry import NETWORKS
from agents.policies.controller import Controller
from agents.policies.policy import Policy
from arena.mdp.commands import Table
from arena.utils import archives
from arena.utils.errors import DohyoError

FORMAT = 1
MAX_BYTES = 2**30
_ARRAYS = tuple(field.name for field in dataclasses.fields(Policy) if field.metadata.get("pytree_node", True))
_HEADER_FIELDS = tuple(field for field in dataclasses.fields(Policy) if field.name not in _ARRAYS)
DESCRIPTION = ("step", "task", "controller", *(field.name for field in _HEADER_FIELDS))
"""The keys of a header that describe a policy."""


class StoredPolicy(NamedTuple):
    """A policy, with the task and the training step that it comes from."""

    policy: Policy
    task: dict[str, Any]
    """The settings of the task that the policy was trained in."""
    step: int
    controller: Controller | None = None
    """The controller that receives the policy's actions as commands, if it has one."""


def encode(stored: StoredPolicy) -> bytes:
    description, arrays = take_apart(stored)
    return archives.encode({"kind": "policy", "format": FORMAT} | description, arrays)


def load(path: Path) -> StoredPolicy:
    with archives.explaining_damage(path, "policy"):
        return put_together(*archives.read(path, "policy", FORMAT, MAX_BYTES))


def take_apart(stored: StoredPolicy) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Splits a stored policy into a description, which is JSON data, and its arrays by name."""
    description, arrays = _split(stored.policy)
    if (controller := stored.controller) is not None:
        own, arrays["controller"] = _split(controller.policy)
        description["controller"] = own | {"table": controller.table.to_dict(), "repeat": controller.repeat}
    description |= {"step": stored.step, "task": stored.task}
    return description, jax.device_get(traverse_util.flatten_dict(arrays, sep="/"))


def put_together(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> StoredPolicy:
    """The inverse of `take_apart`."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("its weights aren't finite")
    tree = jax.tree.map(jnp.asarray, traverse_util.unflatten_dict(arrays, sep="/"))
    controller = None
    if below := description.get("controller"):
        controller = Controller(_join(below, tree["controller"]), Table(**below["table"]), max(1, below["repeat"]))
    return StoredPolicy(_join(description, tree), description["task"], description["step"], controller)


def _split(policy: Policy) -> tuple[dict[str, Any], dict[str, Any]]:
    description = {field.name: getattr(policy, field.name) for field in _HEADER_FIELDS}
    return description, {name: getattr(policy, name) for name in _ARRAYS}


def _join(description: dict[str, Any], arrays: dict[str, Any]) -> Policy:
    """A field that an older file lacks takes its default."""
    values = {name: arrays[name] for name in _ARRAYS}
    for field in _HEADER_FIELDS:
        if field.name in description or field.default is dataclasses.MISSING:
            value = description[field.name]
            values[field.name] = tuple(value) if isinstance(value, list) else value
    policy = Policy(**values)
    if policy.network not in NETWORKS:
        raise DohyoError(
            f"The policy needs the network {policy.network!r}. Add that to agents.NETWORKS before you load the policy."
            " If a recipe registers it, give that recipe as --config."
        )
    return policy
