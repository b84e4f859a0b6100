import json

import pytest

from tests.helpers import TOYS
from tests.toys import BATCH


def test_each_side_of_a_match_has_its_own_beta(dohyo, unbroken):
    rates = [
        dohyo("match", unbroken, unbroken, f"--beta={beta}", "--episodes=300")["win_rate"] for beta in ("1,0", "0,1")
    ]
    assert rates[0] > 0.6 > 0.4 > rates[1]


def test_a_tournament_tells_a_policy_s_betas_apart(dohyo, unbroken):
    best, uniform = dohyo("tournament", unbroken, unbroken, "--beta=1,0", "--episodes=300")["players"]
    assert (best["name"], uniform["name"]) == (f"{unbroken} β=1", f"{unbroken} β=0")
    assert uniform["high"] < best["rating"]


def test_at_0_a_policy_plays_as_random_does(dohyo, unbroken):
    returns = [
        dohyo("test", *words, "--episodes=50")["mean_return"]
        for words in ((f"{unbroken}@0%", "--beta=0"), ("random", "--config.task.name=reach"), (f"{unbroken}@0%",))
    ]
    assert returns[0] == pytest.approx(returns[1])
    assert returns[2] > returns[0]


def test_an_exploit_s_victim_plays_at_its_beta(dohyo, unbroken, tmp_path):
    small = ("--config.num_envs=32", "--config.agent.unroll=8", f"--steps={BATCH}", "--episodes=300", "--workdir=x")
    assert dohyo("exploit", unbroken, "--start=victim", "--beta=0", TOYS, *small)["win_rate"] > 0.6
    assert json.loads((tmp_path / "x" / "config.json").read_text())["config"]["league"]["opponent_beta"] == 0
