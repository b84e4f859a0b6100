"""`task.observations` in recipes, commands and adapters, and matches between policies that observe different things."""

import jax
import numpy as np
import pytest

import arena
import selfplay
from agents.io.storage import StoredPolicy
from dohyo_bot import Export
from selfplay.adapters.solo import Solo
from selfplay.cli import overrides
from selfplay.config.recipes import plain
from selfplay.report.bouts import _usual_features
from selfplay.store.export import encode
from selfplay.store.players import load_trained
from selfplay.training.trainer import Trainer

KEY = jax.random.PRNGKey(0)
BLIND = {"actor": "up,last_action", "history": 2}
SMALL = {"engine": "native", "num_envs": 4, "agent.unroll": 2, "evaluation.every": 0, "league.groups": 1}


def trainer_for(recipe, **settings):
    changes = SMALL | {f"task.observations.{key}": value for key, value in BLIND.items()} | settings
    return Trainer(overrides.apply(plain(selfplay.shipped_config(recipe)), changes))


def test_a_feature_is_dropped_in_the_stages_that_have_it(dohyo):
    flags = ["drop=time_left,velocity", "critic=actor,randomised.mass", "noise.ring.centre=0.1"]
    walk, sumo = dohyo("features", "--config=arena", *(f"--config.task.observations.{f}" for f in flags))["stages"]
    velocity = {"velocity.x", "velocity.y", "velocity.z"}
    assert set(walk["default"]) - set(walk["actor"]) == velocity
    assert set(sumo["default"]) - set(sumo["actor"]) == velocity | {"time_left"}
    assert sumo["critic"] == [*sumo["actor"], "randomised.mass"]
    assert "'time_left'?" in dohyo("features", "--config=arena", "--config.task.observations.drop=timeleft", status=2)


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


def test_a_seed_keeps_the_features_that_the_learner_lacks():
    trainer = trainer_for("sumo", **{"league.seeds": "pretrained:sumo"})
    champion = load_trained("pretrained:sumo").policy
    assert len(trainer.spaces.features) == 2 * (3 + 21)
    obs, spaces = jax.jit(trainer.task.reset)(KEY).obs, trainer.task.spaces
    np.testing.assert_allclose(trainer.seeds[0].act(obs, spaces, KEY), champion.act(obs, spaces, KEY), atol=1e-5)
    state, _ = jax.eval_shape(trainer.iterate, jax.eval_shape(trainer.init, KEY))
    assert jax.eval_shape(trainer.policy, state).features == trainer.spaces.features


def test_a_controller_keeps_the_features_that_its_commander_lacks(tmp_path):
    trainer = trainer_for("soccer_plays", init_from="")
    state, _ = jax.eval_shape(trainer.iterate, jax.eval_shape(trainer.init, KEY))
    policy = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), jax.eval_shape(trainer.policy, state))
    assert len(policy.features) == 2 * (3 + 21)
    task = arena.make(engine="native", **trainer.task.settings.to_dict())
    (tmp_path / "bot.onnx").write_bytes(encode(StoredPolicy(policy, {}, 0, trainer.controller), task))
    needed = {name for name in trainer.controller.policy.features if not name.startswith("command.")}
    assert needed <= set(Export(tmp_path / "bot.onnx").metadata["features"])


@pytest.mark.parametrize("observations", [{}, BLIND])
def test_a_report_compares_ablations_in_one_tournament(observations):
    task = arena.make("sumo", engine="native", observations=observations)
    champion = load_trained("pretrained:sumo").policy
    assert _usual_features(StoredPolicy(champion.adapt(task.spaces), task.settings.to_dict(), 0)) == champion.features
