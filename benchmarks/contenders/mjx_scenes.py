"""What choosing geom pairs and capping contacts save on `mjx`, and what they change."""

import time

import jax
import numpy as np

import arena
from arena.engines import make_engine
from arena.mdp.humanoid import HumanoidTask
from arena.scene.scene import Scene
from benchmarks.contenders.dohyo_ppo import Figures
from selfplay import load_player

_WARM_UP_STEPS = 40  # by which the wrestlers have met


def compare(seconds: float, worlds: int) -> Figures:
    """Steps a champion's bouts in each scene in turn, so that all see the same states and the same machine."""
    task = arena.make("sumo", engine="native")
    assert isinstance(task, HumanoidTask)
    env, champion, key = arena.AutoReset(task), load_player("pretrained:sumo-v1", task), jax.random.key(0)
    steps = {name: jax.jit(jax.vmap(make_engine("mjx", scene, worlds).step)) for name, scene in _scenes(task).items()}
    state, advance = jax.jit(jax.vmap(env.reset))(jax.random.split(key, worlds)), jax.jit(jax.vmap(env.step))
    times: dict[str, list[float]] = {name: [] for name in steps}
    errors, step = [], 0
    while len(times["shipped"]) < 3 or sum(sum(taken[1:]) for taken in times.values()) < seconds:
        action = champion.act(state.obs, task.spaces, key).clip(-1, 1)
        ctrl = (action * task.settings.body.action_scale + task.scene.stance).reshape(worlds, -1)
        if (step := step + 1) > _WARM_UP_STEPS:
            after = {}
            for name, function in steps.items():
                began = time.perf_counter()
                after[name] = jax.block_until_ready(function(state.world.physics, ctrl))
                times[name].append(time.perf_counter() - began)
            errors.append(np.abs(after["shipped"].qpos - after["no_caps"].qpos).max())
        state = jax.block_until_ready(advance(state, action))
    rates = {f"{name}_steps_per_second": worlds / np.median(taken[1:]) for name, taken in times.items()}
    return rates | {"worlds": worlds, "largest_change_of_qpos_by_caps": float(max(errors))}


def _scenes(task: HumanoidTask) -> dict[str, Scene]:
    physics = task.settings.physics.model_copy(update={"max_contacts": 0})
    no_caps, every_pair = (Scene(task.joint_layout, physics, task.decorate) for _ in range(2))
    for geom in every_pair.spec.geoms:
        geom.contype = geom.conaffinity = 1  # MuJoCo's default
    return {"shipped": task.scene, "no_caps": no_caps, "every_pair": every_pair}
