"""Policy files."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from agents.policy import Policy
from arena import archives

FORMAT = 1
MAX_BYTES = 2**30
DESCRIPTION = ("step", "task", "features", "actions", "discrete", "symmetric", "roles")
_ARRAYS = ("layers", "log_std", "obs_mean", "obs_std")


class StoredPolicy(NamedTuple):
    policy: Policy
    task: dict[str, Any]
    """The settings of the task that it was trained in."""
    step: int


def encode(stored: StoredPolicy) -> bytes:
    description, arrays = take_apart(stored)
    header, buffer = json.dumps({"kind": "policy", "format": FORMAT} | description), io.BytesIO()
    np.savez(buffer, allow_pickle=False, header=header, **arrays)
    return buffer.getvalue()


def load(path: Path) -> StoredPolicy:
    with archives.explaining_damage(path, "policy"):
        return put_together(*archives.read(path, "policy", FORMAT, MAX_BYTES))


def take_apart(stored: StoredPolicy) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its description as JSON data, and its arrays by name."""
    parts = vars(stored.policy) | stored._asdict()
    arrays = traverse_util.flatten_dict({name: parts[name] for name in _ARRAYS}, sep="/")
    return {key: parts[key] for key in DESCRIPTION}, jax.device_get(arrays)


def put_together(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> StoredPolicy:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("its weights aren't finite")
    policy = Policy(
        **jax.tree.map(jnp.asarray, traverse_util.unflatten_dict(arrays, sep="/")),
        features=tuple(description["features"]),
        actions=tuple(description["actions"]),
        discrete=description["discrete"],
        symmetric=description["symmetric"],
        roles=tuple(description.get("roles", ())),
    )
    return StoredPolicy(policy, description["task"], description["step"])
