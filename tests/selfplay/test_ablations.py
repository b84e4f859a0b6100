"""`task.observations` in recipes, commands and adapters, and matches between policies that observe different things."""

import logging

import jax
import numpy as np
import pytest

import arena
import selfplay
from agents.io import storage
from agents.io.storage import StoredPolicy
from agents.policies.controller import Controller
from agents.policies.stacking import Stacked
from agents.rl.ppo import PPO, PPOSettings
from arena.mdp.commands import MOVES
from benchmarks.ablations import ABLATIONS
from dohyo_bot import Export
from selfplay.adapters.solo import Solo
from selfplay.cli import overrides, training
from selfplay.cli.main import run
from selfplay.cli.reports import Report
from selfplay.config.recipes import plain, resolve
from selfplay.report.bouts import _usual_features
from selfplay.store.export import encode
from selfplay.store.players import load_trained, log_lost_features, showing_for
from selfplay.study import run_study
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
    metadata = Export(tmp_path / "bot.onnx").metadata
    assert ({*needed, *policy.features}, 1) == (set(metadata["features"]), metadata["format"])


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


@pytest.mark.parametrize(
    ("flags", "actor", "drop"),
    [
        ([], ["default", "up", "last_action"], []),
        (["--config.task.observations.drop=up"], ["up", "last_action"], ["up"]),
    ],
)
def test_an_adversary_is_no_blinder_than_it_is_asked_to_be(flags, actor, drop, tmp_path, monkeypatch):
    champion = load_trained("pretrained:sumo")
    ablated = champion.task | {"observations": BLIND | {"drop": "up.z"}}
    (path := tmp_path / "blind.npz").write_bytes(storage.encode(champion._replace(task=ablated)))
    recipes = []
    monkeypatch.setattr(training, "_run", lambda recipe, *_: recipes.append(recipe) or Report({}, "", status=1))
    run(["exploit", str(path), *flags])
    observations = resolve(recipes[0]).task["observations"]
    assert (observations["actor"], observations["drop"], observations["history"]) == (actor, drop, 2)


def test_a_study_refuses_to_compare_observations_that_its_policy_would_ignore(tmp_path):
    phases = [{"name": "noisy", "task": {"observations": {"noise": {"up": 0.1}}}}]
    phases.append({"name": "blind", "task": {"observations": {"drop": "velocity"}}})
    with pytest.raises(arena.DohyoError, match=r"can't change task\.observations\.drop"):
        run_study({"policy": "pretrained:walk", "engine": "native", "phases": phases}, tmp_path)


@pytest.mark.parametrize("flag", ["observations.history=2", "observations={'history': 2}"])
def test_the_live_page_warns_of_observations_that_its_policies_ignore(flag, capsys):
    run(["watch", "no-such-policy", f"--config.task.{flag}"])
    assert capsys.readouterr().err.count("task.observations.history has no effect on playing") == 1


@pytest.mark.parametrize("observations", [{"drop": "difference.position"}, {"actor": "clean", "history": 2}])
def test_an_ablation_leaves_the_reward_of_add_as_it_is(observations):
    config = selfplay.default_config("deepmimic", agent="add")
    config.engine, config.task.observations = "native", observations
    trainer = selfplay.Trainer(config)
    state = jax.eval_shape(trainer.init, KEY)
    differences = [name for name in trainer.task.observer.catalogue.default if name.startswith("difference.")]
    assert state.agent.magnitudes.mean.shape == (len(differences),)
    assert "difference.position.x" not in trainer.spaces.features
    assert jax.eval_shape(trainer.iterate, state)[0] == state
