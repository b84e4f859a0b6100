"""The engine `simd`: from one world's `step` to tiles of many worlds, whatever `vmap`s are around it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from arena.engines.base import Physics, UnsupportedError, diverged, lenient_and_precise
from arena.engines.dynamics import Dynamics
from arena.engines.simd import lanes, tiles
from arena.engines.simd.pipeline import Pipeline, Slots
from arena.engines.simd.support import find_unsupported
from arena.scene.scene import Scene
from arena.utils import trees

_UNCAPPED = 32  # contacts for each player, where the settings lift the cap
_ITERATIONS = 4  # of this engine's solver, for each iteration that the settings give MuJoCo's Newton solver


class _Worlds(NamedTuple):
    qpos: Float[Array, "worlds nq"]
    qvel: Float[Array, "worlds nv"]
    sensordata: Float[Array, "worlds sensordata"]
    overflow: Bool[Array, " worlds"]


class SimdEngine:
    def __init__(self, scene: Scene, max_worlds: int) -> None:
        if element := find_unsupported(scene.model):
            raise UnsupportedError(f"The engine simd can't run {element}. Change that, or use the engine native.")
        self._model, self._substeps = scene.model, scene.physics.substeps
        contacts = scene.contact_slots(scene.physics.max_contacts or _UNCAPPED)
        self._pipeline = Pipeline(scene.model, contacts, _ITERATIONS * scene.physics.solver_iterations)
        # `custom_vmap` can't be transposed, so derivatives go through the same stages without it.
        self._step_all = jax.custom_jvp(tiles.merging_vmaps(jax.jit(functools.partial(self._simulate, False))))
        self._step_all.defjvp(functools.partial(jax.jvp, jax.jit(functools.partial(self._simulate, True))))

    def step(self, physics: Physics, ctrl: Float[Array, " nu"], dynamics: Dynamics | None = None) -> Physics:
        inputs = physics.qpos, physics.qvel, ctrl, self._for_all_trees(dynamics)
        one_world = jax.tree.map(lambda leaf: jnp.asarray(leaf, np.float32)[None], inputs)
        qpos, qvel, sensordata, overflow = trees.take(self._step_all(*one_world), 0)
        return Physics(qpos, qvel, sensordata, overflow, diverged(physics.qpos, physics.qvel, ctrl, qpos, qvel))

    def _simulate(
        self, differentiable: bool, qpos: Array, qvel: Array, ctrl: Array, dynamics: Dynamics | None
    ) -> _Worlds:
        """One control step of worlds that lie along the first axis."""
        simulate = self._in_tiles if lanes.on_cpu() else self._at_once
        return simulate(differentiable, qpos, qvel, ctrl, dynamics)

    def _at_once(self, differentiable: bool, *arguments: Any) -> _Worlds:
        """For an accelerator, all worlds are one tile. They stay on the last axis until the control step ends."""
        qpos, qvel, ctrl, dynamics = jax.tree.map(jnp.transpose, arguments)

        def substep(_: Array, worlds: _Worlds) -> _Worlds:
            detected = self._pipeline.detect(lax.stop_gradient(worlds.qpos))
            inputs = worlds.qpos, worlds.qvel, ctrl, dynamics, detected
            qpos, qvel, sensordata = self._pipeline.advance(None, *inputs, differentiable)[1]
            return _Worlds(qpos, qvel, worlds.sensordata + sensordata, worlds.overflow | detected.overflow)

        sensordata = jnp.zeros_like(qpos, shape=(self._model.nsensordata, qpos.shape[-1]))
        start = _Worlds(qpos, qvel, sensordata, overflow=jnp.zeros_like(qpos[0], bool))
        with lenient_and_precise():
            return jax.tree.map(jnp.transpose, lax.fori_loop(0, self._substeps, substep, start))

    def _in_tiles(
        self, differentiable: bool, qpos: Array, qvel: Array, ctrl: Array, dynamics: Dynamics | None
    ) -> _Worlds:
        """For a CPU, the worlds step in tiles that fit its cache."""
        count, width = len(qpos), tiles.width(len(qpos))
        qpos, qvel, ctrl, dynamics = tiles.fill_up((qpos, qvel, ctrl, dynamics), width)
        advance = functools.partial(self._pipeline.advance, differentiable=differentiable)

        def substep(_: Array, carry: tuple[Slots, _Worlds]) -> tuple[Slots, _Worlds]:
            slots, worlds = carry
            detected = tiles.map(self._pipeline.detect, width, lax.stop_gradient(worlds.qpos))
            # A tile pays for its busiest world, so worlds with about as many constraints step together.
            order = jnp.argsort(detected.slots)
            inputs = trees.take((worlds.qpos, worlds.qvel, ctrl, dynamics, detected), order)
            slots, stepped = tiles.scan(advance, width, slots, *inputs)
            places = jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))
            qpos, qvel, sensordata = trees.take(stepped, places)
            return slots, _Worlds(qpos, qvel, worlds.sensordata + sensordata, worlds.overflow | detected.overflow)

        sensordata = jnp.zeros_like(qpos, shape=(len(qpos), self._model.nsensordata))
        overflow = jnp.zeros_like(qpos[:, 0], bool)
        start = self._pipeline.blank_slots(width, like=qpos), _Worlds(qpos, qvel, sensordata, overflow)
        with lenient_and_precise():
            _, worlds = lax.fori_loop(0, self._substeps, substep, start)
        return trees.take(worlds, slice(count))

    def _for_all_trees(self, dynamics: Dynamics | None) -> Dynamics | None:
        """Players are the first trees, and the props after them keep their mass and their gains."""
        if dynamics is None:
            return None
        props = jnp.ones(self._model.ntree - len(dynamics.mass), np.float32)
        return dynamics._replace(mass=jnp.append(dynamics.mass, props), gains=jnp.append(dynamics.gains, props))
