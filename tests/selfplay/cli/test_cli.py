import importlib.metadata
import sys
import tomllib
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.utils.errors import DohyoError, needing_extra
from selfplay import train
from selfplay.cli.main import run
from selfplay.config import recipe_files
from tests import toys
from tests.helpers import ROOT, TOYS, finish, last_checkpoint, python, rows
from tests.toys import BATCH


def test_the_default_recipe_trains_and_its_policies_play(dohyo, tmp_path):
    (tmp_path / "small.flags").write_text(
        "--config.num_envs=4\n--config.total_steps=512\n--config.evaluation.episodes=2\n--config.report=False"
    )
    assert dohyo("--config=configs/arena.py", "--flagfile", "small.flags") == {
        "step": 512,
        "workdir": str(tmp_path / "runs" / "arena"),
        "finished": True,
    }
    assert {"reward/result", "reward/push", "physics/overflow", "eval/win_rate"} <= set(rows("runs/arena")[-1])
    result = dohyo("match", "runs/arena@50%", "pusher", "--episodes=4", "--save=bouts.npz")
    assert result["wins"] + result["losses"] + result["draws"] == 4
    assert result["interval"][0] <= result["win_rate"] <= result["interval"][1]
    assert 0 < sum(result["endings"]["losses"].values()) <= 2 * result["losses"]
    assert np.load("bouts.npz")["episode"].max() == 3
    result = dohyo("test", "runs/arena@0%", "--episodes", "3", "--config.task.seconds=0.1")
    assert (result["num_eps"], result["mean_ep_len"], result["success_rate"]) == (3, 3, 0)
    assert "Use the body" in dohyo("test", "runs/arena", "--config.task.body=full", status=2)
    assert "reads opponent" in dohyo("test", "runs/arena", "--config.task.name=walk", status=2)


def test_a_recipe_can_name_the_policy_to_start_from(dohyo, unbroken, tmp_path):
    for _ in range(2):
        train(toys.recipe(iterations=1, init_from=str(unbroken)), "heir")
    assert (tmp_path / "heir" / "parent.npz").read_bytes() == (unbroken / "policy.npz").read_bytes()
    assert "already holds a run" in dohyo("--workdir=heir", "--config.init_from=pusher", status=2)


def test_a_workdir_alone_resumes_and_hooks_see_every_row(dohyo, finished, tmp_path):
    (tmp_path / "my_log.py").write_text("def note(row):\n    print(row['step'], file=open('seen', 'a'))")
    assert dohyo("train", "--workdir", finished, "--config.total_steps", 14 * BATCH, "--hook=my_log:note")["finished"]
    assert (tmp_path / "seen").read_text().split() == [str(13 * BATCH), str(14 * BATCH)]


def test_scripted_players_take_their_task_from_a_recipe(dohyo):
    assert dohyo(TOYS, "match", "still", "still", "--episodes=10")["mean_ep_len"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mach", "a", "b"], "Did you mean 'match'"),
        (["train"], "Name a recipe"),
        (["--workdir=absent"], "absent doesn't exist"),
        (["--workdir=."], "holds no run"),
        ([f"--workdir={'a' * 300}"], "300 characters"),
        (["test", "a" * 300], "300 characters"),
        (["report", "a" * 300], "300 characters"),
        ([f"--config={'a' * 300}"], "300 characters"),
        (["--config=sumo", "--config.total_steps=1e18"], "Lower total_steps"),
        (["match", "still", "still", "--save=bouts.mp4"], "must end in .npz"),
        (["tournament", "still", "random", "--csv=table.xlsx"], "must end in .csv"),
        (["--config=aren"], "Did you mean 'arena'"),
        (["--config=some/where.py"], "no config file"),
        (["--config=arena", "--workdri=x"], "Did you mean '--workdir'"),
        (["--config=arena", "--num_envs=4"], "Did you mean '--config.num_envs'"),
        (["--config=arena", "--config.sed=1"], "Did you mean 'seed'"),
        (["--config=arena", "--config.seed"], "needs a value"),
        (["--config=arena", "--config.num_envs=1e6", "--config.agent.unroll=1000"], "memory"),
        (["--config=arena", "--init_from=still"], "no weights"),
        (["--config=arena", "--hook=nowhere:f"], "Can't import"),
        (["--config=arena", "--config.evaluation.opponent=pushr"], "Did you mean 'pusher'"),
        (["--flagfile=absent"], "Can't read the flag file"),
        (["match", "still"], "required: B"),
        (["match", "still", "randm"], "Did you mean 'random'"),
        (["match", "still", "runs/none@50%"], "no run folder"),
        (["match", "still", "."], "not a run folder"),
        (["match", "still", "still", "--config=walk"], "no opponent"),
        (["match", "still", "still", "--episodes=1e5", "--save=x.npz"], "replay holds up to"),
        (["match", "still", "pretrained:summo"], "Did you mean 'pretrained:sumo'"),
        (["tournament", "still", "still"], "2 to 200 different policies"),
        (["tournament", "still", "random", "--config=walk"], "no opponent"),
        (["exploit", "still"], "no weights"),
        (["exploit", "pusher", "--start=walkr"], "Unknown policy"),
        (["worker"], "required: --redis"),
        (["worker", "--redis=http://127.0.0.1"], "redis://HOST"),
        (["worker", "--redis=redis://127.0.0.1:1/mine"], "redis://HOST"),
        (["worker", "--redis=redis://127.0.0.1:1?colour=red"], "redis://HOST"),
        (["test", "pusher", "--beta=-0.5"], "Continuous actions have no worst"),
        (["test", "pusher", "--beta=2"], "from -1 to 1"),
        (["match", "pusher", "still", "--beta=1,1,1"], "each of its 2 policies"),
        (["exploit", "pusher", "--beta=-1"], "Continuous actions have no worst"),
        (["export", "still"], "no weights"),
        (["export", "pusher", "--out=policy.npz"], "must end in .onnx"),
        (["render", "absent.npz"], "no replay at"),
        (["render", "absent.npz", "--size=big"], "1280x720"),
        (["report", "runs/none"], "no run at"),
        (["watch", "pushr"], "Did you mean 'pusher'"),
        (["--config=brax", "--config.task.env=hoper"], "Did you mean 'hopper'"),
        (["test", "still", "--episodes=0"], "whole number"),
        (["test", "still", "--engine=nativ"], "Did you mean 'native'"),
        (["test", "still", "--config.agent.epochs=1"], "no effect"),
    ],
)
def test_a_mistake_exits_with_2_and_a_line_and_leaves_nothing(dohyo, tmp_path, arguments, message):
    error = dohyo(*arguments, status=2)
    assert message in error
    assert len(error.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "message"),
    [("x = 1", "must define get_config"), ("def get_config():\n    return 1 / 0", "line 2"), ("def (", "SyntaxError")],
)
def test_a_faulty_recipe_is_explained(dohyo, tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    assert message in dohyo("--config=mine.py", status=2)


def test_a_recipe_imports_a_module_beside_it_which_hides_no_package(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    (tmp_path / "my_seeds.py").write_text("SEED = 7")
    (tmp_path / "colorsys.py").write_text(
        "import colorsys, my_seeds\ndef get_config():\n    return {'seed': my_seeds.SEED, 'third': colorsys.ONE_THIRD}"
    )
    assert recipe_files.load(tmp_path / "colorsys.py") == {"seed": 7, "third": 1 / 3}


def test_a_hook_that_raises_is_named_and_the_run_is_saved(dohyo, finished, tmp_path):
    (tmp_path / "my_slip.py").write_text("def note(row):\n    return row['absent']")
    error = dohyo("--workdir", finished, "--config.total_steps", 14 * BATCH, "--hook=my_slip:note", status=2)
    assert "my_slip.py, line 2): KeyError: 'absent'" in error
    assert f"saved at step {13 * BATCH:,}" in error
    assert last_checkpoint(finished).step == 13 * BATCH


def test_the_installed_command_is_not_taken_over_by_the_user_s_modules(tmp_path):
    module, function = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["dohyo"].split(":")
    (tmp_path / "launch.py").write_text("def main():\n    return 0")
    (tmp_path / "agents.py").touch()
    script = f"import sys, {module}; sys.exit({module}.{function}())"
    assert "agents.py hides Dohyo's package" in finish(python("-c", script, cwd=tmp_path), status=2)[1]


def test_the_cure_for_a_missing_extra_needs_no_clone_and_no_package_called_dohyo(monkeypatch):
    with pytest.raises(DohyoError, match=r"-m pip install 'onnxruntime>=[\d.]+'$"), needing_extra("bot"):
        raise ModuleNotFoundError(name="onnxruntime")
    monkeypatch.setattr(importlib.metadata, "requires", lambda name: None)
    with pytest.raises(DohyoError) as raised, needing_extra("bot"):
        raise ModuleNotFoundError(name="onnxruntime")
    assert str(raised.value).endswith("[bot]'")
    assert (Path(str(raised.value).split("'")[-2].removesuffix("[bot]")) / "arena").is_dir()


def test_playing_names_a_reward_term_that_gives_nan(capsys):
    arena.REWARDS["undefined"] = lambda task, step: jnp.full(1, jnp.nan, jnp.float32)
    brief = ["--episodes=1", "--config.task.seconds=0.03"]
    assert run(["test", "still", *brief, "--config.task.rewards.undefined=1"]) == 0
    assert "The reward term 'undefined' gave NaN" in capsys.readouterr().err
