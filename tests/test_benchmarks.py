import jax
import numpy as np
import pytest

import arena
from benchmarks.contenders.blueprints import blueprint
from benchmarks.contenders.gym_tasks import Humanoids
from selfplay import load_player


@pytest.mark.parametrize("name", ["walk", "sumo"])
def test_the_gymnasium_tasks_that_peers_are_timed_on_are_dohyo_s(name):
    settings = {"name": name} | ({"shove_speed": 0} if name == "walk" else {})
    task, peer = arena.make(engine="native", **settings), Humanoids(blueprint(settings))
    pusher, step, key = load_player("pusher", task), jax.jit(task.step), jax.random.key(0)
    state = jax.jit(task.reset)(key)
    peer.reset(seed=0)
    for _ in range(40):
        peer.data.qpos, peer.data.qvel = state.world.physics.qpos, state.world.physics.qvel
        if name == "walk":
            peer.target = complex(*state.world.memory.target[0])
        action = pusher.act(state.obs, task.spaces, key).clip(-1, 1)
        state, (obs, reward, terminated, *_) = step(state, action), peer.step(np.array(action[0]))
        np.testing.assert_allclose(obs, state.obs["state"][0], atol=5e-3)
        assert (reward, terminated) == (pytest.approx(state.reward[0].item(), abs=5e-3), state.terminated)
    assert name == "walk" or state.summary["contact"]
