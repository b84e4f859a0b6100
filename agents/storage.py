"""Policy files: NumPy archives with a JSON header, which need no pickle to open."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from agents.policy import Policy
from arena.errors import DohyoError

FORMAT = 1
MAX_BYTES = 2**30
_ARRAYS = ("layers", "log_std", "obs_mean", "obs_std")


class StoredPolicy(NamedTuple):
    policy: Policy
    task: dict[str, Any]
    """The settings of the task that it was trained in."""
    step: int


def encode(stored: StoredPolicy) -> bytes:
    policy = stored.policy
    header = {
        "kind": "policy",
        "format": FORMAT,
        "step": stored.step,
        "task": stored.task,
        "features": policy.features,
        "actions": policy.actions,
        "discrete": policy.discrete,
        "symmetric": policy.symmetric,
    }
    arrays = traverse_util.flatten_dict({name: getattr(policy, name) for name in _ARRAYS}, sep="/")
    buffer = io.BytesIO()
    np.savez(buffer, header=json.dumps(header), **jax.device_get(arrays))
    return buffer.getvalue()


def load(path: Path) -> StoredPolicy:
    try:
        return _load(path)
    except DohyoError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DohyoError(f"{path} is not a Dohyo policy, or it is damaged ({error}).") from error


def _load(path: Path) -> StoredPolicy:
    with path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise DohyoError(f"{path} unpacks to more than {MAX_BYTES >> 20} MiB, the limit for a policy.")
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    header = json.loads(str(arrays.pop("header", "{}")))
    if header["kind"] != "policy":
        raise DohyoError(f"{path} is a {header['kind']}, not a policy.")
    if header["format"] > FORMAT:
        raise DohyoError(
            f"{path} has policy format {header['format']}, and this Dohyo reads up to {FORMAT}. Upgrade it."
        )
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("its weights aren't finite")
    policy = Policy(
        **jax.tree.map(jnp.asarray, traverse_util.unflatten_dict(arrays, sep="/")),
        features=tuple(header["features"]),
        actions=tuple(header["actions"]),
        discrete=header["discrete"],
        symmetric=header["symmetric"],
    )
    return StoredPolicy(policy, header["task"], header["step"])
