"""An engine's bare physics beside C MuJoCo's, on the same cores and on states from a shipped policy's episodes."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array
from mujoco.batch import Batch

import arena
from arena.mdp.humanoid import HumanoidTask
from benchmarks.contenders.dohyo_ppo import Figures
from selfplay import load_player, play
from selfplay.utils import devices

_WARM_UP_STEPS = 150  # after which the worlds are spread over all stages of an episode


def compare(seconds: float, task: str, engine: str, worlds: int) -> Figures:
    """The two take turns on each state, so that both see the same machine."""
    devices.split_cores()
    native, tested = (arena.make(task, name, worlds) for name in ("native", engine))
    assert isinstance(native, HumanoidTask)
    assert isinstance(tested, HumanoidTask)
    env, player = arena.AutoReset(native), load_player(f"pretrained:{task}-v1", native)

    @jax.jit
    def advance(state: Any) -> tuple[Any, Array]:
        action = player.act(state.obs, native.spaces, jax.random.key(0)).clip(-1, 1)
        ctrl = jax.vmap(native.joint_layout.ctrl)(jax.vmap(native.servo_targets)(state.world, action))
        return jax.vmap(env.step)(state, action), ctrl

    mesh, split = Mesh(jax.devices(), ("worlds",)), PartitionSpec("worlds")
    step = jax.jit(
        jax.shard_map(jax.vmap(tested.engine.step), mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    )
    batch, substeps = Batch(native.scene.model, worlds), native.scene.physics.substeps
    state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), worlds))
    for _ in range(_WARM_UP_STEPS):
        state, _ = advance(state)
    ours: list[float] = []
    theirs: list[float] = []
    errors, overflow = [], []
    while len(ours) < 3 or sum(ours[1:] + theirs[1:]) < seconds:
        physics = state.world.physics
        state, ctrl = jax.block_until_ready(advance(state))
        taken, stepped = _timed(
            step, *jax.block_until_ready(jax.device_put((physics, ctrl), NamedSharding(mesh, split)))
        )
        ours.append(taken)
        batch.qpos, batch.qvel, batch.ctrl = jax.device_get((physics.qpos, physics.qvel, ctrl))
        theirs.append(_timed(lambda: batch.step(nstep=substeps))[0])
        errors.append(np.abs(np.asarray(stepped.qpos) - batch.qpos).max(axis=1))
        overflow.append(np.asarray(stepped.overflow))
    rate, rate_in_c = (worlds / np.mean(times[1:]) for times in (ours, theirs))  # The first call compiles.
    return {
        "worlds": worlds,
        "bare_steps_per_second": rate,
        "c_steps_per_second": rate_in_c,
        "ratio_to_c": rate / rate_in_c,
        "median_qpos_error": float(np.median(errors)),
        "99th_percentile_qpos_error": float(np.percentile(errors, 99)),
        "overflow": float(np.mean(overflow)),
    }


def close_match(engine: str, bouts: int = 1000) -> Figures:
    """How often the shipped champion, with a little noise in its actions, beats itself without that noise."""
    figures = {}
    for name in ("native", engine):
        task = arena.make("sumo", name)
        noisy, exact = (load_player("pretrained:sumo-v1", task, beta) for beta in (0.75, 1.0))
        figures[f"win_rate_on_{name}"] = play(task, noisy, exact, episodes=bouts).report()["win_rate"]
    return figures


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began, result
