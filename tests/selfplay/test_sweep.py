import json

import numpy as np
import pytest

from selfplay.cli import overrides
from selfplay.cli.main import run
from selfplay.run import loop
from selfplay.sweep import page, runs
from selfplay.sweep.estimates import curve
from tests.helpers import TOYS
from tests.robots import HUMANOID
from tests.toys import BATCH


def test_the_mean_ignores_the_outer_quarters_and_one_seed_gives_no_interval():
    seeds = [np.array([[1, 0], [2, last]]) for last in (-100, 1, 2, 3, 4, 8, 9, 100)]
    np.testing.assert_allclose(curve(seeds)[:, :2], [[1, 0], [2, 17 / 4]])
    # Winsorised, these are 0, 0, 0, 6, 6, 6, with squared deviations of 54. Four are kept, and Student's t is 3.1824.
    split = curve([np.array([[1, last]]) for last in (-1, 0, 0, 6, 6, 7)])
    np.testing.assert_allclose(split[0, 2:], 3 + 3.1824 * np.sqrt(54 / (4 * 3)) * np.array([-1, 1]), 1e-4)
    np.testing.assert_array_equal(curve(seeds[:1])[-1], [2, -100, np.nan, np.nan])


def test_a_sweep_of_one_seed_states_no_interval(tmp_path):
    cell = runs._row(runs.Cell({}, {}), [0], curve([np.array([[1, 0], [2, 5]])]))
    page.write_report(tmp_path, {"metric": "episode/return", "seeds": [0], "cells": [cell]})
    (stored,) = json.loads((tmp_path / "sweep.json").read_text())["cells"]
    assert (stored["iqm"], stored["low"], stored["high"]) == (5, None, None)
    text = (tmp_path / "sweep.html").read_text()
    assert "One seed gives no interval" in text
    assert "1 seeds" not in text
    assert "95% intervals" not in text


@pytest.mark.parametrize(
    ("text", "values"),
    [("3e-4, 1", [3e-4, 1]), ("[8,8],(4,)", [[8, 8], (4,)]), ("quick,full,", ["quick", "full"]), ("[1,2]", [[1, 2]])],
)
def test_values_are_split_at_commas_outside_brackets(text, values):
    assert overrides.axis("--grid", f"key={text}") == ("key", values)


def test_a_sweep_resumes_grows_and_tells_a_learner_from_one_that_can_t_learn(dohyo, tmp_path, monkeypatch):
    trained, train = [], loop.train
    monkeypatch.setattr(loop, "train", lambda recipe, *rest: trained.append(recipe["seed"]) or train(recipe, *rest))
    flags = ("sweep", TOYS, "--seeds=2", "--config.stages=[{}]", "--config.task.name=reach")
    flags += (f"--config.total_steps={12 * BATCH}", "--config.checkpoint_every=1e6")
    assert "'episode/return'" in dohyo(*flags, "--grid=agent.learning_rate=1e-2", "--metric=episode/retrun", status=2)
    assert trained == [0]
    found = dohyo(*flags, "--grid", "agent.learning_rate=1e-9,1e-2")
    assert trained == [0, 0, 1, 1]
    stuck, learning = found["cells"]
    assert stuck["low"] < stuck["iqm"] < stuck["high"] < learning["low"]
    root = tmp_path / "runs" / "toys-sweep"
    assert json.loads((root / "sweep.json").read_text())["cells"] == found["cells"]
    assert "agent.learning_rate=0.01" in (root / "sweep.html").read_text()
    assert (root / learning["runs"][1] / "policy.npz").exists()
    longer = (*flags, "--grid=agent.learning_rate=1e-2", f"--config.total_steps={24 * BATCH}", "--seeds=3")
    assert "Seed 2 can't be pooled" in dohyo(*longer, status=2)  # its schedules would span other lengths


def test_a_robot_that_does_not_fit_stops_a_sweep_before_any_run(dohyo, tmp_path):
    robot = [f"--config.task.robot.{key}={value}" for key, value in HUMANOID.items()]
    assert "'trunk'" in dohyo("sweep", "--config=walk", *robot, "--grid=task.robot.root=torso,trunk", status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ("agent.learning_rate=1e-3,-1", "Impossible value -1"),
        ("agent.learning_rat=1", "Did you mean"),
        ("num_envs", "KEY=VALUE"),
        ("seed=1,2", "--seeds"),
        (f"num_envs={','.join(map(str, range(201)))}", "up to 200"),
    ],
    ids=range(5),
)
def test_a_mistake_anywhere_in_the_grid_stops_it_before_any_run(dohyo, tmp_path, grid, words):
    assert words in dohyo("sweep", TOYS, f"--grid={grid}", status=2)
    assert not list(tmp_path.iterdir())


def test_an_unknown_feature_in_the_last_point_stops_a_sweep_before_any_run(dohyo, tmp_path):
    grid = "--grid=task.observations.drop=[],[hieght]"
    assert "Did you mean 'height'" in dohyo("sweep", "--config=stand", "--config.engine=native", grid, status=2)
    assert not list(tmp_path.iterdir())


def test_so_does_one_in_a_variant(dohyo, tmp_path):
    variants = '--config.stages.0.variants=[{"observations": {"drop": ["hieght"]}}]'
    assert "Did you mean 'height'" in dohyo("sweep", "--config=stand", "--config.engine=native", variants, status=2)
    assert not list(tmp_path.iterdir())


def test_the_table_of_one_seed_has_no_columns_for_an_interval(tmp_path, monkeypatch, capsys):
    cell = runs._row(runs.Cell({}, {}), [0], curve([np.array([[1, 0], [2, 5]])]))
    monkeypatch.setattr(runs, "sweep", lambda *_: {"metric": "episode/return", "cells": [cell]})
    assert run(["sweep", "--config=stand", "--seeds=1", f"--workdir={tmp_path}"]) == 0
    assert capsys.readouterr().out.split()[:6] == ["episode/return", "the", "recipe", "5", "One", "seed"]


def test_naming_a_sweep_as_a_policy_says_where_its_runs_are(dohyo, tmp_path):
    (tmp_path / "sweep.json").write_text("{}")
    assert f"{tmp_path}/*/seed_*" in dohyo("match", str(tmp_path), "still", status=2)
