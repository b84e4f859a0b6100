"""The devices that a run trains on. On a CPU, each core can be one."""

import contextlib
import functools
import importlib
import importlib.metadata
import logging
import math
import os
from typing import Any

import jax
import psutil
import threadpoolctl

from arena.utils.errors import DohyoError

_MOST_CORES = 8  # With more, the default number of worlds would leave each core less than a tile of them.
_FLAGS = [
    # XLA ends the process if a device waits 40 s for another, as it can when a laptop sleeps or a job is suspended.
    "--xla_cpu_collective_call_terminate_timeout_seconds=2000000",
    # With these, the short loops of `simd` compile and run in about three quarters of the time.
    "--xla_cpu_prefer_vector_width=512",
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer",
]
_HAS_OLDER_EMITTERS = jax.__version_info__ < (0, 11)
if _HAS_OLDER_EMITTERS:  # XLA's older code generator compiles in two thirds of the time.
    _FLAGS.append("--xla_cpu_use_fusion_emitters=false")
_has_split_cores = False


def split_cores() -> None:
    """Makes each of this process's cores a JAX device, and sets the XLA flags that suit the engine `simd`.

    The loops of `simd` are too short for XLA to share between threads, so it needs a device for each core. Call this
    before JAX first computes anything, or it has no effect. Your own number of devices and your own flags prevail.
    It also limits NumPy's and SciPy's BLAS to one thread.
    """
    global _has_split_cores
    set_xla_flags()
    _prepare_accelerator()
    # SOAP's QR decompositions go to SciPy's BLAS, whose idle threads spin, and so would take a core from the devices.
    importlib.import_module("scipy.linalg")
    threadpoolctl.threadpool_limits(1, "blas")
    if _is_number_chosen():
        return
    with contextlib.suppress(RuntimeError):  # which means that JAX has started
        # A power of two divides the default number of groups.
        jax.config.update("jax_num_cpu_devices", 2 ** int(math.log2(min(_count_cores(), _MOST_CORES))))
        _has_split_cores = True


def _prepare_accelerator() -> None:
    # JAX would take three quarters of a GPU's memory at once, and Warp allocates outside JAX's share.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # The callback of the engine `native` needs the CPU's backend. The first platform in the list stays the default.
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")


def stay_on_cpu() -> None:
    """Leaves the accelerator to a run that may be training. Call this before JAX first computes anything."""
    jax.config.update("jax_platforms", "cpu")


def find_idle_plugin() -> str | None:
    """If JAX has fallen back to the CPU because its GPU plugin didn't start, says so, and what to do about it."""
    if jax.default_backend() != "cpu" or jax.config.values["jax_platforms"]:
        return None
    plugins = sorted(entry.name for entry in importlib.metadata.entry_points(group="jax_plugins"))
    if not plugins:
        return None
    return (
        f"JAX's plugin {plugins[0]} is installed, but JAX found no GPU and fell back to the CPU. Check the driver and"
        " that this job was given a GPU. To train on the CPU, set JAX_PLATFORMS=cpu."
    )


def set_xla_flags() -> None:
    given = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = " ".join([*(flag for flag in _FLAGS if flag.partition("=")[0] not in given), given])


@functools.cache  # One warning is enough.
def warn_of_idle_cores() -> None:
    if jax.default_backend() == "cpu" and _count_cores() > 1 and not _is_number_chosen():
        logging.getLogger("dohyo").warning(
            "The engine simd will use one core. To use all, call selfplay.split_cores() before JAX computes anything."
        )


def _is_number_chosen() -> bool:
    is_forced = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return is_forced or jax.config.values["jax_num_cpu_devices"] > 0


def _count_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def are_cores_of_one_host() -> bool:
    """Whether all devices are cores that `split_cores` made."""
    return _has_split_cores and jax.default_backend() == "cpu" and jax.process_count() == 1


def for_groups(groups: int, engine: str | None) -> list[Any]:
    """As many devices as can share the groups of worlds evenly, and as many on each host."""
    processes = jax.process_count()
    if groups % processes:
        raise DohyoError(f"{processes} hosts can't share the run's {groups} groups of worlds (league.groups) evenly.")
    own = [jax.local_devices(process) for process in range(processes)]
    # The other engines have threads of their own, which already use every core.
    needs_one = _has_split_cores and jax.default_backend() == "cpu" and engine != "simd"
    each = 1 if needs_one else math.gcd(groups // processes, min(map(len, own)))
    return [device for devices in own for device in devices[:each]]


def run_once() -> dict[str, Any]:
    """Compiler options for a program that runs once, which a CPU would take longer to optimise than to run."""
    return {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else {}


def run_often() -> dict[str, Any]:
    """Compiler options for the programs that train. XLA's older code generator doesn't vectorise in-place loops."""
    return {"xla_cpu_use_fusion_emitters": True} if _HAS_OLDER_EMITTERS and are_cores_of_one_host() else {}
