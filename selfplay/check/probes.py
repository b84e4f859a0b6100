"""The steps of a check. Each runs in a process of its own, returns its figures, and raises an error if it fails."""

import functools
import shutil
import subprocess

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import arena
from arena.engines import Physics, find_obstacle
from arena.engines.timing import Step, batched_step, standing, time_step
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError
from selfplay.check.isolation import Figures
from selfplay.config.recipe_files import shipped_config
from selfplay.run import loop
from selfplay.store.logs import Row
from selfplay.utils import devices

_STATES = 32  # control steps, in which the players stagger and fall
_TOLERANCE = 1e-3  # metres or radians, in the median state. In a few, a contact begins a substep sooner or later.
_MOST_BROKEN = 0.01  # of the steps of training


def machine() -> Figures:
    """Lists JAX's devices."""
    figures: Figures = {"platform": jax.default_backend(), "devices": [each.device_kind for each in jax.devices()]}
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.used,memory.total", "--format=csv,noheader"]
        figures["nvidia"] = subprocess.run(query, capture_output=True, text=True).stdout.strip().splitlines()
    if problem := devices.find_idle_plugin():
        figures["error"] = problem
    return figures


def engine(name: str, worlds: int) -> Figures:
    """Compares an engine's step in sumo with C MuJoCo's, and times it."""
    if obstacle := find_obstacle(name):
        return {"skipped": obstacle}
    scene = arena.make("sumo", "native").scene
    step = batched_step(name, scene, worlds)
    timing = time_step(step, scene, worlds)
    difference = _difference_from_mujoco(step, scene, worlds)
    if not difference < _TOLERANCE:
        raise DohyoError(
            f"After one control step, its positions differ from C MuJoCo's by {difference:.2g}, and the limit is"
            f" {_TOLERANCE:g}. Unset any XLA_FLAGS that lower the precision, or train with another --config.engine."
        )
    return timing._asdict() | {"worlds": worlds, "difference": difference}


def _difference_from_mujoco(step: Step, scene: Scene, worlds: int) -> float:
    """The largest difference in a position after one control step, as the median over the worlds."""
    qpos, qvel, ctrl, expected = (rows[np.arange(worlds) % _STATES] for rows in _mujocos_steps(scene))
    physics = jax.vmap(functools.partial(Physics.at, scene))(jnp.asarray(qpos), jnp.asarray(qvel))
    stepped = step(physics, jnp.asarray(ctrl))
    return float(np.median(np.abs(np.asarray(stepped.qpos) - expected).max(axis=1)))


def _mujocos_steps(scene: Scene) -> list[np.ndarray]:
    """The positions, velocities and controls before each of some control steps, and the positions after it."""
    start, random = standing(scene), np.random.default_rng(0)
    neutral = np.asarray(scene.joint_layout.ctrl(scene.joint_layout.table("neutral")))
    data, steps = mujoco.MjData(scene.model), []
    data.qpos, data.qvel = start.qpos, start.qvel
    for _ in range(_STATES):
        data.ctrl = neutral + random.uniform(-0.5, 0.5, scene.model.nu)
        before = data.qpos.copy(), data.qvel.copy(), data.ctrl.copy()
        mujoco.mj_step(scene.model, data, nstep=scene.physics.substeps)
        steps.append((*before, data.qpos.copy()))
    return [np.array(rows, np.float32) for rows in zip(*steps, strict=True)]


def train(workdir: str, engine: str, steps: int, saved_step: int = 0) -> Figures:
    """Trains `stand` for some more steps, and saves it. The run that is in `workdir` must go on from `saved_step`."""
    recipe = shipped_config("stand")
    recipe.update(engine=engine, total_steps=saved_step + steps, report=False)
    recipe.evaluation.every = 0
    rows: list[Row] = []
    step = loop.train(recipe, workdir, hooks=[rows.append])
    if not rows or rows[0]["step"] <= saved_step:
        raise DohyoError(f"The run didn't go on from step {saved_step:,}. Set TMPDIR to a folder on a local disk.")
    if (broken := sum(row["physics/broken"] for row in rows)) > _MOST_BROKEN * (step - saved_step):
        raise DohyoError(f"The physics failed in {broken:,.0f} steps. Train with another --config.engine.")
    return {"engine": engine, "step": step, "steps_per_second": rows[-1]["steps_per_second"]}
