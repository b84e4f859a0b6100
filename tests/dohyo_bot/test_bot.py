import json

import jax
import mujoco
import numpy as np
import pytest

import arena
from agents.io.storage import StoredPolicy
from agents.policies.controller import Controller
from agents.policies.stacking import Stack, act_in_turn, nothing_held
from agents.rl.ppo import PPO, PPOSettings
from arena.mdp.commands import MOVES
from dohyo_bot import Bot, Export, play_bouts
from dohyo_bot.bot import _guess_observation
from selfplay import load_player, play
from selfplay.store.export import encode
from selfplay.store.players import load_trained
from tests.helpers import finish, python

pytestmark = pytest.mark.xdist_group("exports")

WITHOUT_JAX = """
import runpy, sys
sys.modules.update(jax=None, jaxlib=None, flax=None, onnx=None)
runpy.run_module("dohyo_bot", run_name="__main__")
"""


def simulate(model, data, bots, steps):
    for _ in range(steps):
        for bot in bots:
            bot.control(data)
        mujoco.mj_step(model, data)


def test_without_jax_it_beats_still_as_often_as_the_trainer_does(exported):
    task = arena.make("sumo", engine="native")
    expected = play(task, load_player("pretrained:sumo", task), load_player("still", task), 60).report()["win_rate"]
    out, _ = finish(python("-c", WITHOUT_JAX, exported["sumo"], "still", "--episodes=60"))
    assert json.loads(out)["win_rate"] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", ["sumo", "kick_and_defend"])
def test_bots_see_and_do_what_the_task_s_players_do(name, tmp_path):
    task, key = arena.make(name, engine="native"), jax.random.key(0)
    policy = load_trained("pretrained:sumo").policy.adapt(task.spaces)
    first = policy.layers["layer_0"]
    first["kernel"] += 0.01 * np.random.default_rng(0).normal(size=first["kernel"].shape).astype(
        "f"
    )  # every input counts
    (tmp_path / "bot.onnx").write_bytes(encode(StoredPolicy(policy, {}, 0), task))
    model, step, state = task.scene.model, jax.jit(task.step), jax.jit(task.reset)(key)
    data, bots = mujoco.MjData(model), [Bot(Export(tmp_path / "bot.onnx"), model, player) for player in (0, 1)]
    for _ in range(40):
        data.qpos, data.qvel = state.world.physics.qpos, state.world.physics.qvel
        action = policy.act(state.obs, task.spaces, key)
        state = step(state, action)
        simulate(model, data, bots, bots[0].action_repeat)
        np.testing.assert_allclose(data.ctrl.reshape(2, -1) - task.scene.stance, action, atol=1e-4)
    assert state.summary["contact"] or name != "sumo"


def test_soccer_bots_see_entities_and_hold_their_commands_and_memory(tmp_path):
    observations = {"actor": "default,cover,footwork"}
    rules = {"team_size": 2, "max_lead": 0, "match_seconds": 1e-9, "observations": observations}
    task, key = arena.make("soccer", engine="native", **rules), jax.random.key(0)
    controller = Controller.of(load_trained("pretrained:steer").policy, MOVES, repeat=3)
    agent = PPO(PPOSettings(hidden=(16,), attention=8, network="gru", memory_size=8), controller.spaces(task.spaces))
    policy = agent.policy(jax.jit(agent.init)(key))
    (tmp_path / "bot.onnx").write_bytes(encode(StoredPolicy(policy, {}, 0, controller), task))
    player, model, exported = Stack(policy, controller), task.scene.model, Export(tmp_path / "bot.onnx")
    data, bots = mujoco.MjData(model), [Bot(exported, model, seat) for seat in range(4)]

    @jax.jit
    def step(state, held):
        action, held = act_in_turn(player, state.obs, task.spaces, key, state.world.steps, held)
        return task.step(state, action), held, action

    state, held, commands = jax.jit(task.reset)(key), nothing_held(player, 4), set()
    for _ in range(30):
        data.qpos, data.qvel = state.world.physics.qpos, state.world.physics.qvel
        state, held, action = step(state, held)
        simulate(model, data, bots, bots[0].action_repeat)
        np.testing.assert_allclose(data.ctrl.reshape(4, -1) - task.scene.stance, action, atol=1e-4)
        commands |= set(map(tuple, held.tolist()))
    assert len(commands) > 1


def first_controls(export, model):
    data = mujoco.MjData(model)
    data.qpos = export.metadata["starts"][0]
    Bot(export, model).control(data)
    return data.ctrl


def test_the_export_names_its_observation_and_an_old_one_is_told_by_its_settings(exported):
    named, old = Export(exported["sumo"]), Export(exported["sumo"])
    assert old.metadata.pop("observation") == "sumo"
    expected = first_controls(named, named.scene())
    assert expected.any()
    np.testing.assert_array_equal(first_controls(old, old.scene()), expected)

    # The name decides, although the settings are still those of sumo.
    named.metadata["observation"] = "target"
    with pytest.raises(arena.DohyoError, match="can't see"):
        first_controls(named, named.scene())
    named.metadata["observation"] = "boxing"
    with pytest.raises(arena.DohyoError, match="Unknown observation 'boxing'"):
        first_controls(named, named.scene())


@pytest.mark.parametrize("name", [name for name in arena.TASKS if arena.TASKS[name].has_scene])
def test_the_guess_for_old_exports_agrees_with_each_task(name):
    task_class = arena.TASKS[name]
    assert _guess_observation(task_class.Settings().to_dict()) == (task_class.observation or "target")


def test_an_opening_comes_first_in_every_episode_and_each_action_is_held(exported):
    export = Export(exported["walk"])
    model = export.scene()
    model.opt.timestep /= 2
    data, bot = mujoco.MjData(model), Bot(export, model, opening=[[0.25] * 21, [-2.0] * 21])
    for _ in range(2):
        bot.reset()
        data.qpos, actions = export.metadata["starts"][0], []
        for _ in range(30):
            simulate(model, data, [bot], 1)
            actions.append(data.ctrl[0] - export.metadata["stance"][0])
        assert actions[:20] == pytest.approx([0.25] * 10 + [-1] * 10)
        assert len(set(actions[20:])) == 1
        assert actions[20] != pytest.approx(-1)


def test_a_walker_goes_where_it_is_sent(exported):
    export = Export(exported["walk"])
    model = export.scene()
    data, bot = mujoco.MjData(model), Bot(export, model)
    data.qpos, bot.target = export.metadata["starts"][0], (-6.0, 8.0)
    simulate(model, data, [bot], 600)
    assert data.qpos[:2] @ (-0.6, 0.8) > 3


def test_bouts_take_two_exports_and_their_betas(exported):
    sumo, walk = Export(exported["sumo"]), Export(exported["walk"])
    assert play_bouts(walk, sumo, episodes=40)["losses"] >= 30
    assert play_bouts(walk, sumo, episodes=40, beta=(1, 0))["wins"] >= 30


def test_mistakes_are_explained(exported):
    sumo, walk = Export(exported["sumo"]), Export(exported["walk"])
    alone = walk.scene()
    for mistake, message in [
        (lambda: Bot(sumo, alone, player=1), "no player 1"),
        (lambda: Bot(sumo, alone).control(mujoco.MjData(alone)), "can't see"),
        (lambda: Bot(walk, alone, beta=-1), "from 0 to 1"),
        (lambda: Bot(walk, alone, opening=[[0.0]]), "21 numbers"),
        (lambda: play_bouts(walk), "exported for sumo"),
    ]:
        with pytest.raises(arena.DohyoError, match=message):
            mistake()
