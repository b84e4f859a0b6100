"""Takes from Dohyo what the Gymnasium tasks are built from."""

from typing import Any

import jax
import numpy as np

import arena
from agents import Policy
from arena.mdp.humanoid import HumanoidTask
from benchmarks.contenders.gym_tasks import Blueprint
from selfplay import load_player


def blueprint(settings: dict[str, Any]) -> Blueprint:
    task = arena.make(engine="native", **settings)
    assert isinstance(task, HumanoidTask)
    starts = jax.jit(jax.vmap(task.reset))(jax.random.split(jax.random.key(0), 4096)).world.physics.qpos
    pusher = jax.device_get(load_player("pusher", task))
    assert isinstance(pusher, Policy)
    (kernel, bias), *later = ((layer["kernel"], layer["bias"]) for _, layer in sorted(pusher.layers.items()))
    first = (kernel / pusher.obs_std[:, None], bias - (pusher.obs_mean / pusher.obs_std) @ kernel)
    features, layers = len(task.spaces.features), [first, *later]
    return Blueprint(task.scene.model, task.settings.to_dict(), task.scene.stance, np.array(starts), features, layers)
