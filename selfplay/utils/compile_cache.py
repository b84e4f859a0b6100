"""Keeps compiled programs on disk, so that a second start needn't wait for them."""

import contextlib
import os

import jax

from arena.utils.cache import cache_folder

_MAX_BYTES = 2**31


def enable() -> None:
    """Uses the user's cache folder, unless JAX already has one or it can't be written."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError, RuntimeError):  # A RuntimeError means that there is no home folder.
        directory = cache_folder()
        if os.access(directory, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(directory))
            jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
