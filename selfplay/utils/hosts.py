"""Runs several processes as one, through `jax.distributed`. With one process, these functions do nothing."""

import contextlib
import importlib.util
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from arena.utils.errors import DohyoError

T = TypeVar("T")
HEARTBEAT_SECONDS = 30
_BY_HAND = ("JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
_HOW_TO_NAME = "To name hosts, set {}=HOST:PORT, {}=N and {} from 0 to N - 1.".format(*_BY_HAND)
_LOST_CONTACT = ("Gloo", "NCCL", "UNAVAILABLE", "DEADLINE_EXCEEDED")


def connect() -> None:
    """Joins the other processes, if the environment names any. It must come before JAX first uses a device."""
    if (arguments := find_cluster(os.environ)) is None or jax.distributed.is_initialized():
        return
    jax.config.update("jax_enable_preemption_service", False)  # The service would take over SIGTERM.
    try:
        jax.distributed.initialize(**arguments, heartbeat_timeout_seconds=HEARTBEAT_SECONDS)
    except (ValueError, RuntimeError) as error:
        # With no arguments, JAX was only asked to look for a TPU pod, and a ValueError means that there is none.
        if arguments or not isinstance(error, ValueError):
            raise DohyoError(f"Can't join the other hosts: {error}") from error


def find_cluster(environment: Mapping[str, str]) -> dict[str, Any] | None:
    """Arguments for `jax.distributed.initialize`, or None if this process is alone."""
    address, count, index = (environment.get(name, "").strip() for name in _BY_HAND)
    if count == "1":
        return None
    if count or index:
        if not (":" in address and count.isdecimal() and index.isdecimal() and int(index) < int(count)):
            raise DohyoError(_HOW_TO_NAME)
        found = {"coordinator_address": address, "num_processes": int(count), "process_id": int(index)}
        return found | {"cluster_detection_method": "deactivate"}
    if "SLURM_STEP_NODELIST" in environment and environment.get("SLURM_NTASKS", "1") != "1":
        return {"cluster_detection_method": "slurm"} | _own_gpu(environment)
    if pod := environment.get("TPU_PROCESS_ADDRESSES") or environment.get("TPU_WORKER_HOSTNAMES"):
        return {} if "," in pod else None
    if importlib.util.find_spec("libtpu") and "TPU_SKIP_MDS_QUERY" not in environment:
        return {}  # A plain TPU VM names its pod only in its metadata, which JAX reads.
    if address and "SLURM_STEP_NODELIST" not in environment:
        raise DohyoError(_HOW_TO_NAME)
    return None


def _own_gpu(environment: Mapping[str, str]) -> dict[str, Any]:
    """JAX gives a node's nth Slurm task the nth GPU. With `--gpus-per-task=1`, each task sees only one, as number 0."""
    visible = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    sees_one = visible and "," not in visible
    return {"local_device_ids": [0]} if sees_one and "JAX_LOCAL_DEVICE_IDS" not in environment else {}


def are_several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def is_first() -> bool:
    """Whether this is the process that keeps the run's files."""
    return not are_several() or jax.process_index() == 0


def desert(status: int) -> None:
    """Exits at once if there are several hosts. A normal exit would wait minutes for the others."""
    if are_several():
        os._exit(status)


def meet() -> None:
    """Waits for every host."""
    largest(0)


def largest(number: int) -> int:
    """The largest of the numbers that the hosts give. It waits for them all."""
    return int(multihost_utils.process_allgather(np.uint32(number)).max()) if are_several() else number


def from_first(number: int) -> int:
    """The number that the first host gives. It waits for them all."""
    return largest(number if is_first() else 0)


def agree_on(text: str) -> bool:
    """Whether every host has the same text. It waits for them all."""
    digest = zlib.crc32(text.encode())
    return not are_several() or bool((multihost_utils.process_allgather(np.uint32(digest)) == digest).all())


def gather(tree: T) -> T:
    """Returns every leaf as a complete NumPy array, on every host."""

    def whole(leaf: Any) -> np.ndarray:
        is_spread = isinstance(leaf, jax.Array) and not (leaf.is_fully_addressable or leaf.is_fully_replicated)
        return np.asarray(multihost_utils.process_allgather(leaf, tiled=True) if is_spread else leaf)

    return jax.tree.map(whole, tree)


def spread(tree: T, shardings: Any) -> T:
    """Shards a tree over the devices. Every host must have the whole tree, and `shardings` is a prefix of it."""

    def put(leaf: np.ndarray, sharding: jax.sharding.Sharding) -> jax.Array:
        return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

    return jax.tree.map(put, tree, jax.tree.broadcast(shardings, tree))


@contextlib.contextmanager
def explaining_loss() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if isinstance(error, DohyoError) or not (are_several() and any(sign in str(error) for sign in _LOST_CONTACT)):
            raise
        raise DohyoError("Another host has stopped. The same command resumes from the last checkpoint.") from error
