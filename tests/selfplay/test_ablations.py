"""`task.observations` in recipes, commands and adapters, and matches between policies that observe different things."""

import logging

import jax
import numpy as np
import pytest

import arena
import selfplay
from agents.io.storage import StoredPolicy
from agents.policies.controller import Controller
from agents.policies.stacking import Stacked
from agents.rl.ppo import PPO, PPOSettings
from arena.mdp.commands import MOVES
from benchmarks.ablations import ABLATIONS
from dohyo_bot import Export
from selfplay.adapters.solo import Solo
from selfplay.cli import overrides
from selfplay.config.recipes import plain, resolve
from selfplay.report.bouts import _usual_features
from selfplay.store.export import encode
from selfplay.store.players import load_trained, log_lost_features, showing_for
from selfplay.watch.show import Cast, Show

KEY = jax.random.PRNGKey(0)
BLIND = {"actor": "up,last_action", "history": 2}


def test_a_feature_is_dropped_in_the_stages_that_have_it(dohyo):
    flags = ["drop=time_left,velocity", "critic=actor,randomised.mass", "noise.ring.centre=0.1"]
    walk, sumo = dohyo("features", "--config=arena", *(f"--config.task.observations.{f}" for f in flags))["stages"]
    velocity = {"velocity.x", "velocity.y", "velocity.z"}
    assert set(walk["default"]) - set(walk["actor"]) == velocity
    assert set(sumo["default"]) - set(sumo["actor"]) == velocity | {"time_left"}
    assert sumo["critic"] == [*sumo["actor"], "randomised.mass"]
    refusal = dohyo("--config=arena", "--config.task.observations.drop=timeleft", status=2)
    assert refusal.endswith("Did you mean 'time_left'?\n")


@pytest.mark.parametrize("setting", [setting for setting in ABLATIONS.values() if setting])
def test_each_ablation_of_the_benchmark_changes_every_stage_of_its_recipe(setting):
    def stages(*flags):
        config = resolve(overrides.apply(plain(selfplay.shipped_config("robust")), overrides.extract(flags)[1]))
        return [(config.agent, config.stage_task(index)["observations"]) for index in range(2)]

    assert all(usual != changed for usual, changed in zip(stages(), stages(f"--config.{setting}"), strict=True))


def test_the_live_page_shows_each_player_its_own_features():
    cast = Cast("sumo", ("pretrained:sumo", "pusher"), (1.0, 1.0), seed=0)
    show = Show(lambda game, trained: {"name": game, "observations": BLIND}, "native", cast)
    assert set(load_trained("pretrained:sumo").policy.features) <= set(show.task.spaces.shown)
    assert show.state.obs["extra"].shape == (2, len(show.task.spaces.extra))


def test_players_observe_what_they_were_trained_on_whatever_the_task_s_actor_does():
    def returns(observations):
        task = arena.make("sumo", engine="native", seconds=0.4, randomise={"noise": 0.05}, observations=observations)
        players = [selfplay.load_player(name, task) for name in ("pretrained:sumo", "pusher")]
        return selfplay.play(task, *players, episodes=2).returns

    np.testing.assert_allclose(returns(BLIND), returns({}), atol=1e-3)


def test_an_adapter_shows_the_chosen_features_and_its_opponent_sees_its_own():
    task = Solo("sumo", engine="native", observations=BLIND)
    state = jax.eval_shape(task.step, jax.eval_shape(task.reset, KEY), np.zeros((1, 21), "f"))
    assert state.obs["state"].shape == (1, len(task.spaces.features)) == (1, 2 * (3 + 21))
    assert "opponent.height" in task.task.spaces.extra


def test_a_controller_reads_its_own_features_and_its_export_asks_for_them(tmp_path, monkeypatch):
    steering = arena.make("steer", engine="native", observations={"history": 2})
    controller = Controller.of(load_trained("pretrained:steer").policy.adapt(steering.spaces), MOVES, repeat=3)
    task = arena.make("stand", engine="native", observations=BLIND)
    stacked = Stacked(showing_for(task, controller), controller)
    state = jax.eval_shape(stacked.step, jax.eval_shape(stacked.reset, KEY), np.zeros(1, np.int32))
    assert state.obs["state"].shape == (1, 2 * (3 + 21))

    agent = PPO(PPOSettings(hidden=(4,)), stacked.spaces)
    policy = jax.tree.map(
        lambda leaf: np.ones(leaf.shape, leaf.dtype), jax.eval_shape(lambda: agent.policy(agent.init(KEY)))
    )
    monkeypatch.setattr(task, "export_data", dict)  # Drawing an export's starts takes a while.
    (tmp_path / "bot.onnx").write_bytes(encode(StoredPolicy(policy, {}, 0, controller), task))
    needed = {name for name in controller.policy.features if "command." not in name and "nearby." not in name}
    assert {*needed, *policy.features} == set(Export(tmp_path / "bot.onnx").metadata["features"])


def test_a_run_names_the_features_that_its_first_policy_loses(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("dohyo"), "propagate", True)
    caplog.set_level(logging.INFO, "dohyo")
    task = arena.make("walk", engine="native", observations={"drop": "velocity,up.z", "history": 2})
    log_lost_features(load_trained("pretrained:walk").policy, task.spaces)
    assert "4 inputs that it doesn't observe (up, velocity)" in caplog.text


@pytest.mark.parametrize("observations", [{}, BLIND])
def test_a_report_compares_ablations_in_one_tournament(observations):
    task = arena.make("sumo", engine="native", observations=observations)
    champion = load_trained("pretrained:sumo").policy
    assert _usual_features(StoredPolicy(champion.adapt(task.spaces), task.settings.to_dict(), 0)) == champion.features
