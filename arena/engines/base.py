"""The interface between a task and its physics."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from arena.engines.dynamics import Dynamics
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError

_LARGEST_SANE_VALUE = 1e4


class UnsupportedError(DohyoError):
    """An engine can't run some element of a model, which another engine may."""


class Physics(struct.PyTreeNode):
    """All that one world's physics carries from step to step. It is the same on every engine."""

    qpos: Float[Array, "*worlds nq"]
    qvel: Float[Array, "*worlds nv"]
    contacts: Float[Array, "*worlds sensors"]
    """For each contact sensor, its count of contacts or its force, summed over the last control step's substeps."""
    overflow: Bool[Array, "*worlds"]
    """Whether the last control step may have dropped contacts for lack of room."""
    broken: Bool[Array, "*worlds"]
    """Whether the last control step failed. If so, the other fields are not valid."""

    @classmethod
    def at(cls, scene: Scene, qpos: Array, qvel: Array) -> "Physics":
        """Returns a world with those positions and velocities, and without contacts."""
        no = jnp.zeros((), bool)
        return cls(qpos, qvel, jnp.zeros(scene.model.nsensordata, jnp.float32), no, no)


class Engine(Protocol):
    def __init__(self, scene: Scene, max_worlds: int) -> None: ...

    def step(self, physics: Physics, ctrl: Float[Array, " nu"], dynamics: Dynamics | None = None) -> Physics:
        """Advances one world by one control step. It is pure, and works under `jit`, `vmap` and `scan`."""
        ...


def diverged(*arrays: Array) -> Bool[Array, ""]:
    """Whether any value is NaN, infinite or implausibly large."""
    return ~jnp.all(jnp.abs(jnp.concatenate(arrays)) < _LARGEST_SANE_VALUE)


@contextlib.contextmanager
def lenient_and_precise() -> Iterator[None]:
    """Sets the JAX options under which physics is traced, whatever the caller has chosen.

    By default, accelerators compute matrix products at a low precision, which breaks the constraint solvers.
    """
    with (
        jax.default_matmul_precision("highest"),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        yield
