"""Keeps compiled programs on disk, so that a second start needn't wait for them."""

import contextlib
import os
from pathlib import Path

import jax

_MAX_BYTES = 2**31


def enable() -> None:
    """Uses the user's cache folder, unless JAX already has one or it can't be written."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError, RuntimeError):  # A RuntimeError means that there is no home folder.
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dohyo")
        directory.mkdir(parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(directory))
            jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
