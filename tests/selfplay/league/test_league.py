import json
import shutil

import numpy as np
import pytest

import arena
from arena import DohyoError
from selfplay import load_player, play, shipped_config, train
from selfplay.cli import overrides
from selfplay.config.recipes import plain, resolve
from selfplay.store.players import load_trained
from selfplay.training.exploiters import League
from selfplay.training.trainer import Trainer
from tests import toys
from tests.helpers import assert_same, assert_same_run, last_checkpoint, rows, stop_at
from tests.toys import BATCH


def pool_history(workdir):
    entries = json.loads((workdir / "pool.json").read_text())["opponents"]
    return [{key: value for key, value in entry.items() if key != "wall_seconds"} for entry in entries]


def test_the_ledger_has_every_snapshot_and_each_plays_from_disk(unbroken):
    entries, arrays = pool_history(unbroken), last_checkpoint(unbroken).arrays
    assert [entry["step"] for entry in entries] == [i * BATCH for i in (4, 6, 8, 10, 12)]
    assert [entry["parent"] for entry in entries] == [None, *(entry["file"] for entry in entries[:-1])]
    assert [entry["serial"] for entry in entries if entry["in_pool"]] == sorted(arrays["pool:serials"])
    assert all(entry["games"] == entry["wins"] + entry["draws"] + entry["losses"] > 0 for entry in entries[:-1])
    assert sorted(arrays["pool:serials"]) == [2, 3, 4]  # all that delta_uniform still draws
    assert entries[2]["losses"] == arrays["pool:results"][arrays["pool:serials"] == 2, 0]
    assert entries[0]["rating"] < entries[-1]["rating"] == pytest.approx(rows(unbroken)[-1]["pool/rating"], abs=0.1)
    assert [load_trained(str(unbroken / entry["file"])).step for entry in entries] == [e["step"] for e in entries]


def test_a_seed_is_copied_played_and_kept(unbroken, tmp_path):
    source = shutil.copy(unbroken / "policy.npz", tmp_path / "rival.npz")
    recipe = toys.recipe(league={"seeds": [str(source)], "sampler": "uniform"})
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "run", hooks=[stop_at(3)])
    source.unlink()
    train(recipe, tmp_path / "run")
    seed = pool_history(tmp_path / "run")[0]
    assert (seed["kind"], seed["parent"], seed["in_pool"]) == ("seed", str(source), True)
    assert seed["games"] > 50
    assert_same(load_trained(str(tmp_path / "run" / seed["file"])).policy, load_trained(str(unbroken)).policy)


def test_a_seed_can_be_wider_than_the_learner(unbroken, tmp_path):
    train(toys.recipe(iterations=4, agent={"hidden": [6]}, league={"seeds": [str(unbroken)]}), tmp_path)
    seed, *_, snapshot = pool_history(tmp_path)
    assert seed["games"] > 0
    learner, frozen = (load_trained(str(path)).policy for path in (tmp_path, tmp_path / snapshot["file"]))
    assert learner.hidden == (6,)
    features = np.random.default_rng(0).normal(size=(8, len(learner.features))).astype(np.float32)
    np.testing.assert_allclose(frozen.best(features), learner.best(features), atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"league": {"seeds": "pusher"}}, "pusher can't play duel: it has 21 actions"),
        ({"agent": {"hidden": [5, 5]}}, r"one shape, and the seed .* has layers \(16,\), which can't become \(5, 5\)"),
        ({"league": {"seeds": "still"}}, "no weights"),
        ({"league": {"pool_size": 1}}, "pool_size must be at least 2"),
        ({"league": {"self_play_share": 1}}, "no pool"),
        ({"task": {"name": "reach"}}, "need a game"),
    ],
)
def test_a_seed_that_does_not_fit_is_refused(unbroken, tmp_path, changes, message):
    recipe = arena.utils.settings.merge(toys.recipe(league={"seeds": [str(unbroken)]}), changes)
    with pytest.raises(DohyoError, match=message):
        train(recipe, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def league(**exploiters):
    settings = {
        "pool_size": 8,
        "sampler": "pfsp",
        "exploiters": {"share": 0.6, "turns": 2, "threshold": 0.6} | exploiters,
    }
    return toys.recipe(iterations=60, checkpoint_every=60 * BATCH, league=settings | {"snapshot_every": 10 * BATCH})


def test_exploiters_take_turns_and_those_that_win_join_the_pool(tmp_path):
    train(league(), tmp_path / "a")
    winner, *_ = (entry for entry in pool_history(tmp_path / "a") if entry["kind"] == "exploiter")
    turn = [row for row in rows(tmp_path / "a") if "exploiter/score" in row and row["step"] <= winner["step"]]
    assert [row["exploiter/joined"] for row in turn] == [0] * (len(turn) - 1) + [1]
    assert turn[-2]["exploiter/score"] < 0.6 <= turn[-1]["exploiter/score"]
    assert winner["games"] > 0
    task = arena.make("duel")
    exploiter, victim = (load_player(str(tmp_path / "a" / winner[key]), task) for key in ("file", "parent"))
    assert play(task, exploiter, victim, episodes=400).report()["win_rate"] > 0.55
    # The main agent stood still meanwhile.
    assert_same(load_trained(f"{tmp_path / 'a'}@{10 * BATCH}").policy, victim)

    with pytest.raises(KeyboardInterrupt):
        train(league(), tmp_path / "b", hooks=[stop_at(turn[1]["step"] // BATCH)])
    train(league(), tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert pool_history(tmp_path / "a") == pool_history(tmp_path / "b")


def test_an_exploiter_that_fails_stays_out_and_one_from_the_start_trains_on(tmp_path):
    train(league(threshold=1.0, start="first"), tmp_path)
    assert {entry["kind"] for entry in pool_history(tmp_path)} == {"snapshot"}
    turns = np.flatnonzero(["exploiter/score" in row for row in rows(tmp_path)])
    assert turns.tolist() == [*range(6, 24), *range(36, 54)]
    arrays = last_checkpoint(tmp_path).arrays
    # Both have seen a sample from each of their players on each step of their turns.
    assert arrays["exploiter:state:agent:observations:count"] == 36 * BATCH
    assert arrays["agent:observations:count"] == 24 * BATCH * 3 // 2


def test_a_victim_that_learns_loses_no_turn_and_every_exploiter_joins(tmp_path):
    recipe = league(threshold=1.0, victim_learns=True, always_join=True)
    train(recipe, tmp_path / "a")
    entries = pool_history(tmp_path / "a")
    assert [entry["step"] // BATCH for entry in entries if entry["kind"] == "exploiter"] == [24, 54]
    origins = [entry["parent"] for entry in entries if entry["kind"] == "exploiter"]
    assert origins == [f"snapshots/{iteration * BATCH}.npz" for iteration in (6, 36)]
    assert all(load_trained(str(tmp_path / "a" / entry["file"])).step == entry["step"] for entry in entries)
    assert last_checkpoint(tmp_path / "a").arrays["agent:observations:count"] == (24 * 3 // 2 + 36) * BATCH
    task = arena.make("duel")
    after, before = (load_player(f"{tmp_path / 'a'}@{iteration * BATCH}", task) for iteration in (20, 6))
    assert play(task, after, before, episodes=400).report()["win_rate"] > 0.6

    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "b", hooks=[stop_at(9)])
    during_turn = last_checkpoint(tmp_path / "b").arrays
    for holder in ("pool", "benches"):
        assert (during_turn[f"exploiter:state:{holder}:policies:log_std"] == during_turn["agent:params:log_std"]).all()
    train(recipe, tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_a_victim_waits_until_the_exploiter_has_earned_its_score(tmp_path):
    waiting = {"threshold": 1.0, "victim_learns": True}
    own_samples = 24 * 3 // 2 * BATCH
    train(league(victim_learns_above=0.45, start="first", **waiting), tmp_path / "a")
    lessons = (last_checkpoint(tmp_path / "a").arrays["agent:observations:count"] - own_samples) / BATCH
    assert 0 < lessons < sum(row.get("exploiter/score", 0) >= 0.45 for row in rows(tmp_path / "a"))

    # A turn of one iteration has too few bouts to earn this score, though the logged one starts above it.
    train(league(victim_learns_above=0.48, share=0.01, agent={"learning_rate": 1e-9}, **waiting), tmp_path / "b")
    assert any(row.get("exploiter/score", 0) >= 0.48 for row in rows(tmp_path / "b"))
    assert last_checkpoint(tmp_path / "b").arrays["agent:observations:count"] == 58 * 3 // 2 * BATCH


def test_an_exploiter_has_a_lifetime_and_its_own_agent(tmp_path):
    own = {"learning_rate": 0.02, "final_learning_rate_share": 1.0}
    train(league(threshold=1.0, start="first", turns=5, share=0.5, lifetime=3, agent=own), tmp_path)
    rates = [row["exploiter/agent/learning_rate"] for row in rows(tmp_path) if "exploiter/score" in row]
    assert rates == pytest.approx([0.02] * 30)
    arrays = last_checkpoint(tmp_path).arrays
    assert arrays["exploiter:state:agent:observations:count"] == 12 * BATCH  # It played the last two turns.
    assert rows(tmp_path)[-1]["agent/learning_rate"] < rows(tmp_path)[0]["agent/learning_rate"] < 0.02


def test_exploiters_can_be_freed_from_a_limit_of_the_main_agent():
    recipe = overrides.apply(plain(shipped_config("champion")), {"league.exploiters.agent.max_std": None})
    assert resolve(recipe).league.exploiters.agent["max_std"] is None


@pytest.mark.parametrize("agent", [{"window": 2}, {"discriminator": {"hidden": [16]}}])
def test_an_exploiter_whose_state_would_have_another_shape_is_refused_before_training(agent):
    changes = {"engine": "native", "num_envs": 8, "league.exploiters": {"share": 0.5, "agent": agent}}
    trainer = Trainer(overrides.apply(plain(shipped_config("sumo_style")), changes))
    with pytest.raises(DohyoError, match="can't change the size of a network or a buffer"):
        League(trainer)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lifetime": 2}, "needs start=first"),
        ({"victim_learns_above": 0.3}, "unless victim_learns is True"),
        ({"victim_learns": True, "victim_learns_above": 0.9, "threshold": 0.8}, "must be below it"),
        ({"agent": {"initial_std": 1.0}}, "Exploiters share agent.initial_std"),
        ({"agent": {"optimizer": "soap"}}, "Exploiters share agent.optimizer"),
        ({"agent": {"learning_rat": 0.1}}, "league.exploiters.agent.learning_rate"),
    ],
)
def test_settings_that_exploiters_cannot_follow_are_refused(settings, message, tmp_path):
    with pytest.raises(DohyoError, match=message):
        train(league(**settings), tmp_path)


def test_a_recurrent_victim_cannot_learn(tmp_path):
    with pytest.raises(DohyoError, match="victim_learns=False"):
        train(arena.utils.settings.merge(league(victim_learns=True), {"agent": {"network": "gru"}}), tmp_path)
