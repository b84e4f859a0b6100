"""Support for code that works on both NumPy's arrays and JAX's, without importing either library."""

from typing import Any, TypeAlias

Array: TypeAlias = Any


def library(array: Array) -> Any:
    """Returns the module that the array belongs to: `numpy` or `jax.numpy`."""
    return array.__array_namespace__()
