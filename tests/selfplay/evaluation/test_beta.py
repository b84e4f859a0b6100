import json

import pytest

import arena
import selfplay
from selfplay.cli import flags
from tests.helpers import TOYS, rows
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


def test_every_command_that_takes_a_beta_takes_the_other_two_flags():
    helps = {name: parser.format_help() for name, parser in flags.parsers()[1].items()}
    for flag in ("--beta", "--deterministic", "--temperature"):
        assert {name for name in helps if flag in helps[name]} == {
            "test",
            "match",
            "tournament",
            "exploit",
            "report",
            "watch",
        }


def test_deterministic_and_temperature_agree_with_their_betas(dohyo, unbroken):
    def mean_return(flag):
        return dohyo(flag, "test", f"{unbroken}@0%", "--episodes=50")["mean_return"]

    best, sampled = mean_return("--beta=1"), mean_return("--beta=0.5")
    assert best != pytest.approx(sampled)
    assert mean_return("--deterministic") == best == pytest.approx(mean_return("--temperature=0"))
    assert mean_return("--temperature=1") == pytest.approx(sampled)


def test_a_tournament_tells_a_policy_s_temperatures_apart(dohyo, unbroken):
    cold, hot = dohyo("tournament", unbroken, unbroken, "--temperature=0,100", "--episodes=300")["players"]
    assert (cold["name"], hot["name"]) == (f"{unbroken} T=0", f"{unbroken} T=100")
    assert cold["wins"] > 250


def test_an_exploit_s_victim_plays_at_its_temperature(dohyo, unbroken, tmp_path):
    small = ("--config.num_envs=32", "--config.agent.unroll=8", f"--steps={BATCH}", "--episodes=300", "--workdir=x")
    assert dohyo("exploit", unbroken, "--start=victim", "--temperature=100", TOYS, *small)["win_rate"] > 0.6
    (row,) = rows(tmp_path / "x")
    assert row["pool/score"] > 0.6  # The victim plays that way in training too.


def test_a_report_states_its_temperature(dohyo, unbroken, tmp_path):
    dohyo("report", unbroken, "--temperature=2", "--no_video", "--snapshots=2", "--out=page.html")
    assert "at T=2 with seed" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--temperature=-1"], "from 0 to 1000"),
        (["--temperature=nan"], "from 0 to 1000"),
        (["--temperature=1,1,1"], "one --temperature, or one for each of its 2 policies"),
        (["--temperature=1", "--beta=1"], "not allowed with"),
        (["--deterministic", "--temperature=1"], "not allowed with"),
        (["--temprature=1"], "--temperature"),
    ],
)
def test_mistakes_in_these_flags_are_explained(dohyo, words, message):
    assert message in dohyo("match", "pusher", "still", *words, status=2)


def test_a_temperature_is_refused_beside_a_beta(dohyo):
    with pytest.raises(arena.DohyoError, match="takes the place of β"):
        selfplay.load_player("still", arena.make("reach"), beta=0.5, temperature=2)
    for section in ("league", "evaluation"):
        both = (f"--config.{section}.opponent_beta=0.2", f"--config.{section}.opponent_temperature=2")
        assert "takes the place of β" in dohyo("config", TOYS, *both, status=2)
