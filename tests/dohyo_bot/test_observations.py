import jax
import mujoco
import numpy as np
import pytest

import arena
from agents.io.storage import StoredPolicy
from dohyo_bot import Bot, Export
from selfplay.store.export import encode
from selfplay.store.players import load_trained
from tests.dohyo_bot.test_bot import simulate

KEY = jax.random.key(0)


def export_for(observations, path):
    """Returns the task, a policy in which every input counts, and its export."""
    task = arena.make("sumo", engine="native", observations=observations)
    policy = load_trained("pretrained:sumo").policy.adapt(task.spaces)
    first = policy.layers["layer_0"]
    first["kernel"] += 0.01 * np.random.default_rng(0).normal(size=first["kernel"].shape).astype("f")
    path.write_bytes(encode(StoredPolicy(policy, {}, 0), task))
    return task, policy, Export(path)


def test_bots_compute_dropped_added_and_stacked_features_as_the_task_does(tmp_path):
    observations = {"actor": "last_action,default,clean.up", "drop": "time_left,opponent.spin", "history": 3}
    task, policy, export = export_for(observations, tmp_path / "bot.onnx")
    model, step, reset = task.scene.model, jax.jit(task.step), jax.jit(task.reset)
    opening = np.full((2, task.action_size), 0.1, np.float32)
    bots = [Bot(export, model, player, opening=opening) for player in (0, 1)]
    for episode in range(2):
        data, state = mujoco.MjData(model), reset(jax.random.key(episode))
        for bot in bots:
            bot.reset()
        for decision in range(8):
            data.qpos, data.qvel = state.world.physics.qpos, state.world.physics.qvel
            action = opening if decision < len(opening) else policy.act(state.obs, task.spaces, KEY)
            state = step(state, action)
            simulate(model, data, bots, bots[0].action_repeat)
            np.testing.assert_allclose(data.ctrl.reshape(2, -1) - task.scene.stance, action, atol=1e-4)


def test_a_bot_refuses_features_that_only_the_task_knows(tmp_path):
    task, _, export = export_for({"actor": "default,randomised.mass"}, tmp_path / "bot.onnx")
    with pytest.raises(arena.DohyoError, match=r"reads 'randomised\.mass', which a bot can't see"):
        Bot(export, task.scene.model).control(mujoco.MjData(task.scene.model))
