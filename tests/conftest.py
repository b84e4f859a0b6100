import gc
import os
import tempfile

import jax
import jaxtyping
import pytest

# gcsfs reads these as it loads. Without them it would ask Google about the bucket, and about this machine.
os.environ |= {"GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false", "GCSFS_NO_TELEMETRY": "1", "NO_GCE_CHECK": "true"}

# Test workers fill the cores already, so splitting a compilation only adds work.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_parallel_codegen_split_count=1"
gc.set_threshold(100_000, 50, 100)  # Tracing makes many objects and little garbage.

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

# Modules of plain functions. A pytree's fields can't be checked, since JAX fills them with placeholders.
jaxtyping.install_import_hook(
    [
        "arena.utils.frames",
        "arena.observations.field",
        "arena.observations.observations",
        "arena.observations.soccer",
        "arena.observations.sumo",
        "agents.rl.advantage",
        "agents.rl.losses",
        "agents.networks.mlp",
    ],
    "beartype.beartype",
)


def pytest_configure(config):
    """Tests mostly wait for the compiler, and often for the same program. Workers and subprocesses share one cache."""
    from selfplay.utils import devices  # only now, after the import hook is in place

    devices.set_xla_flags()  # as the commands do, so that their compilations can be shared
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="dohyo-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
    quick = {"jax_persistent_cache_min_compile_time_secs": 0.1, "jax_disable_most_optimizations": True}
    for name, value in (quick | {"jax_compilation_cache_dir": os.environ["JAX_COMPILATION_CACHE_DIR"]}).items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)
    jax.devices()  # Once JAX has started, no command that a test calls gives this process a device for each core.
    devices.warn_of_idle_cores()  # It warns only once, and no test's output should depend on which test came first.


@pytest.fixture(scope="session")
def menagerie():
    """Gives the settings of a real robot, as in `menagerie("g1")`."""
    from tests import robots  # only now, after the import hook is in place

    return robots.menagerie
