import csv
import dataclasses

import jax
import numpy as np
import pytest

import arena
import selfplay
from agents import SCRIPTED, Policy
from agents.rl.ppo import PPO, PPOSettings
from selfplay.config.recipes import resolve
from selfplay.evaluation.exploit import exploit_recipe
from selfplay.evaluation.ratings import wilson
from selfplay.store.folder import RunFolder
from selfplay.store.players import load_trained
from tests.helpers import TOYS
from tests.toys import BATCH


def test_each_kind_of_network_compiles_once_and_each_pairing_has_starts_of_its_own(monkeypatch):
    task, traced, act, step = arena.make("duel"), [], Policy.act, arena.TASKS["duel"].step
    players = dict.fromkeys(["random"], SCRIPTED["random"])
    for seed, width in enumerate([3, 4, 3, 4, 4]):
        agent = PPO(PPOSettings(hidden=(width,)), task.spaces)
        players[str(seed)] = agent.policy(agent.init(jax.random.key(seed)))
    monkeypatch.setattr(Policy, "act", lambda self, *args: traced.append(self.hidden) or act(self, *args))
    monkeypatch.setattr(type(task), "step", lambda *args: traced.append("step") or step(*args))
    standings = selfplay.tournament(task, players, episodes=50, seed=3)
    assert sorted(traced, key=str) == [(3,), (4,), "step"]
    np.testing.assert_array_equal(standings.wins + standings.wins.T + standings.draws, 50 * (1 - np.eye(6)))
    for index, (a, b) in {0: (0, 1), 1: (0, 2), 13: (3, 5)}.items():
        match = selfplay.play(task, *(players[standings.names[i]] for i in (a, b)), 750, seed=3)
        outcomes = match.outcome[50 * index :][:50]
        assert (np.sum(outcomes > 0), np.sum(outcomes < 0)) == (standings.wins[a, b], standings.wins[b, a])


def test_a_tournament_rates_a_run_s_snapshots_and_writes_csv(dohyo, finished):
    finished.rename("=run")
    result = dohyo("tournament", "=run", "random", "--snapshots=3", "--anchor=still", "--csv=out/table.csv")
    names = [f"=run@{i * BATCH}" for i in (4, 8, 12)] + ["random", "still"]
    elo = {player["name"]: player["rating"] for player in result["players"]}
    assert list(elo) == names
    assert elo[names[2]] > elo[names[0]]
    assert elo["still"] == 0 != elo[names[0]]
    assert all(player["low"] <= player["rating"] <= player["high"] for player in result["players"])
    with open("out/table.csv", newline="") as file:
        table = list(csv.DictReader(file))
    assert [row["name"] for row in table] == [f"'{name}" for name in names[:3]] + names[3:]
    assert [float(row["still"]) for row in table] == [row[4] for row in result["scores"]]


def test_the_table_has_the_strongest_first(unbroken, capsys):
    assert selfplay.cli.main.run(["tournament", "random", str(unbroken)]) == 0
    ranking, matrix, _ = capsys.readouterr().out.split("\n\n")
    assert [line.split()[:2] for line in ranking.splitlines()[1:]] == [["1", str(unbroken)], ["2", "random"]]
    assert int(matrix.splitlines()[2].split()[-1]) > 50


@pytest.mark.parametrize("symmetric", [True, False])
def test_an_adversary_is_symmetric_only_if_its_victim_is(symmetric):
    victim, walker = load_trained("pretrained:sumo"), load_trained("pretrained:walk")
    victim = victim._replace(policy=victim.policy.replace(symmetric=symmetric))
    recipe = exploit_recipe("victim", victim, 1.0, walker, victim.task, 1000, 10)
    assert walker.policy.symmetric
    assert resolve(recipe, parent=walker).agent["symmetric"] == symmetric


def test_an_adversary_s_interval_leaves_out_the_episodes_that_broke(dohyo, unbroken, monkeypatch):
    def play_with_breaks(task, player, opponent, episodes, seed):
        return dataclasses.replace(selfplay.play(task, player, opponent, 8, seed), broken=episodes - 8)

    monkeypatch.setattr("selfplay.run.loop.play", play_with_breaks)
    small = ["--config.num_envs=32", "--config.agent.unroll=8", f"--steps={BATCH}"]
    result = dohyo("exploit", unbroken, TOYS, "--start=victim", *small)
    assert result["interval"] == pytest.approx(wilson(8 * result["win_rate"], 8))


def test_a_new_adversary_learns_with_soap_and_one_that_began_with_adam_resumes(dohyo, unbroken, monkeypatch):
    def optimizer(result):
        return RunFolder(result["workdir"]).read_record().config.agent["optimizer"]

    command = ["exploit", unbroken, TOYS, "--start=victim", "--episodes=8"]
    with monkeypatch.context() as released:
        released.setattr("selfplay.cli.training.with_soap", lambda recipe: recipe)
        old = dohyo(*command, "--steps=1")
    assert dohyo(*command, "--steps=1") == old
    extended = dohyo(*command, f"--steps={2 * old['step']}", f"--workdir={old['workdir']}")
    assert (extended["step"], optimizer(extended)) == (2 * old["step"], "adam")
    assert optimizer(dohyo(*command, "--steps=1", "--workdir=new")) == "soap"


def test_an_adversary_learns_to_beat_a_frozen_policy(dohyo, unbroken):
    victim = f"{unbroken}@0%"
    small = ["--config.num_envs=32", "--config.agent.unroll=8", "--config.agent.minibatch_size=64"]
    command = ["exploit", victim, TOYS, "--start=victim", f"--steps={60 * BATCH}", *small]
    result = dohyo(*command)
    assert [point["step"] for point in result["curve"]] == [i * BATCH for i in range(10, 61, 10)]
    assert 0.8 < result["interval"][0] < result["win_rate"] == result["curve"][-1]["win_rate"]
    assert dohyo("match", result["workdir"], victim, "--episodes=200")["win_rate"] == pytest.approx(result["win_rate"])
    assert load_trained(f"{result['workdir']}/seeds/0.npz").step == 4 * BATCH
    assert dohyo(*command) == result
    assert "has a victim from step" in dohyo(
        "exploit", unbroken, "--start=victim", f"--workdir={result['workdir']}", status=2
    )
