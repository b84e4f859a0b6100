"""For code that works on NumPy's arrays as on JAX's, and imports neither."""

from typing import Any, TypeAlias

Array: TypeAlias = Any


def library(array: Array) -> Any:
    """`numpy` or `jax.numpy`."""
    return array.__array_namespace__()
