"""Measures how quickly an engine steps a scene on this machine."""

import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from arena.engines.base import Physics
from arena.engines.catalogue import build_engine
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError

Step = Callable[[Physics, Any], Physics]
_EPISODE = 30  # control steps, after which the worlds start again. Tasks end at a fall, so few bodies lie on the floor.
_ACTION_NOISE = 0.3
_CLEARANCE = 0.001  # metres


class Timing(NamedTuple):
    steps_per_second: float
    """The control steps per second, summed over the worlds."""
    compile_seconds: float
    """The time that it took to compile the engine and take the first step."""


def batched_step(name: str, scene: Scene, worlds: int) -> Step:
    """The engine's jitted step for that many worlds."""
    return jax.jit(jax.vmap(build_engine(name, scene, worlds).step))


def time_engine(name: str, scene: Scene, worlds: int, seconds: float = 1.0) -> Timing:
    return time_step(batched_step(name, scene, worlds), scene, worlds, seconds)


def time_step(step: Step, scene: Scene, worlds: int, seconds: float = 1.0) -> Timing:
    """Steps that many worlds with random controls for about `seconds`, on this host's first device."""
    controls = _random_controls(scene, worlds)
    start = jax.tree.map(lambda leaf: jnp.asarray(np.repeat(np.asarray(leaf)[None], worlds, axis=0)), standing(scene))
    began = time.perf_counter()
    physics = jax.block_until_ready(step(start, controls[0]))
    compile_seconds = time.perf_counter() - began
    # A step's results may be placed otherwise than `start` is, which would compile it again.
    physics = jax.block_until_ready(step(physics, controls[1]))
    began = time.perf_counter()
    for count in itertools.count(1):
        index = (count + 1) % _EPISODE
        physics = jax.block_until_ready(step(physics if index else start, controls[index]))
        elapsed = time.perf_counter() - began
        if elapsed >= seconds:
            break
    if np.mean(np.asarray(physics.broken)) > 0.5:
        raise DohyoError("The physics of most worlds failed on this engine. Use another engine.")
    return Timing(count * worlds / elapsed, compile_seconds)


def standing(scene: Scene) -> Physics:
    """One world in which the players stand at rest in a row, clear of each other and of the origin."""
    layout = scene.joint_layout
    qpos = scene.model.qpos0.astype(np.float32)
    spacing = 2 * max(own.reach for own in layout.robot_models) + 0.5
    for player, (root, own) in enumerate(zip(layout.qpos_roots, layout.robot_models, strict=True)):
        pose = np.array(own.rest)
        pose[own.angle_columns - 7] = [joint.stance for joint in own.joints]
        height = own.resting_heights(pose[None])[0] + _CLEARANCE
        qpos[root : root + own.model.nq] = [spacing * (player + 1), 0, height, 1, 0, 0, 0, *pose]
    return Physics.at(scene, jnp.asarray(qpos), jnp.zeros(scene.model.nv, jnp.float32))


def _random_controls(scene: Scene, worlds: int) -> list[Float[Array, "worlds nu"]]:
    """The controls for each step of an episode. They are the same for every engine."""
    layout = scene.joint_layout
    neutral = layout.ctrl(layout.table("neutral"))
    scale = layout.ctrl(layout.table("action_scale"))
    actions = np.random.default_rng(0).uniform(-_ACTION_NOISE, _ACTION_NOISE, (_EPISODE, worlds, scene.model.nu))
    return [jnp.asarray(neutral + scale * action, jnp.float32) for action in actions]
