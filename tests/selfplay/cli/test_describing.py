import json
import re
import shutil

import pytest

import agents
import arena
from arena.utils.settings import flatten
from selfplay.cli.main import run
from selfplay.config import recipe_files
from selfplay.config.config import Config
from selfplay.config.meanings import describe
from selfplay.study.config import StudyConfig
from selfplay.study.teaching import Lessons
from tests.helpers import ROOT, TOYS


def values(figures):
    return {key: setting["value"] for key, setting in figures["settings"].items()}


def test_the_help_of_train_has_a_line_for_each_recipe(capsys):
    with pytest.raises(SystemExit):
        run(["train", "--help"])
    listed = dict(re.findall(r"^  (\w+)  +(\S.*)$", capsys.readouterr().out.partition("recipes")[2], re.M))
    assert set(listed) == {path.stem for path in ROOT.glob("configs/[!_]*.py")}
    assert "sumo" in listed["arena"]


def test_a_half_written_recipe_in_the_clone_stops_no_other(dohyo, tmp_path, monkeypatch):
    shipped = shutil.copytree(ROOT / "configs", tmp_path / "shipped")
    (shipped / "mine.py").write_text("def get_config(:")
    monkeypatch.setattr(recipe_files, "_SHIPPED", shipped)
    assert values(dohyo("config", "--config=stand"))["task.name"] == "stand"
    assert "SyntaxError" in dohyo("config", "--config=mine", status=2)


def test_every_built_in_setting_has_a_meaning():
    models = [Config, StudyConfig, Lessons]
    models += [registry[name].Settings for registry in (arena.TASKS, agents.AGENTS) for name in registry]
    ours = [model for model in models if model.__module__.partition(".")[0] in ("arena", "agents", "selfplay")]
    assert len(ours) > 20
    assert [(model.__name__, entry.key) for model in ours for entry in describe(model()) if not entry.meaning] == []


def test_it_prints_the_values_that_training_stores(dohyo, unbroken):
    stored = flatten(json.loads((unbroken / "config.json").read_text())["config"])
    printed = values(dohyo("config", TOYS))
    del stored["engine"]  # A run stores the engine that `auto` picked.
    assert {k: printed.get(k) for k in stored} == stored


def test_it_applies_overrides_and_shows_what_each_stage_changes(dohyo):
    figures = dohyo("config", "--config=arena", "--config.task.ring_radius=3", "--config.task.rewards.push=2")
    printed = values(figures)
    assert (printed["task.ring_radius"], printed["task.rewards.push"]) == (3, 2)
    assert "ring" in figures["settings"]["task.ring_radius"]["meaning"]
    assert "reward term" in figures["settings"]["task.rewards.push"]["meaning"]  # Sumo inherits this docstring.
    assert (printed["stages.0.task.name"], printed["stages.0.task.target_radius"]) == ("walk", 0.3)
    assert [key for key in printed if key.startswith("stages.1.task")] == ["stages.1.task.name"]


def test_it_lists_the_parameters_of_the_terms_in_use(dohyo):
    settings = dohyo("config", "--config=walk", "--config.task.rewards.near_target=0")["settings"]
    assert settings["task.rewards.approach"]["meaning"].endswith(
        "defaults, are: approach.speed=1.5, stride.angle=0.7, stride.speed=1.8."
    )
    assert "fall.min_height=0.0" in settings["task.endings"]["meaning"]


def test_the_network_has_the_shape_of_the_policy_that_a_run_starts_from(dohyo):
    printed = values(dohyo("config", "--config=soccer", "--config.sizes.cpu.agent.hidden=7,7"))
    assert (printed["init_from"], printed["agent.hidden"]) == ("pretrained:strike-v1", [128, 128])


def test_it_describes_a_study(dohyo):
    assert values(dohyo("config", "--config=study"))["phases.1.cues"] == ["camera", "light"]


def test_a_printed_line_can_be_given_back_as_an_override(dohyo, capsys):
    assert run(["config", "--config=arena"]) == 0
    text = capsys.readouterr().out
    assert "\nseed = 0\n    The seed of" in text
    lines = re.findall(r"^(\S+) = '?(.*?)'?$", text, re.M)  # A shell removes the quotes around text.
    flags = [f"--config.{key}={value}" for key, value in lines]
    assert dohyo("config", "--config=arena", *flags) == dohyo("config", "--config=arena")


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "Name a recipe"), (["--config=arena", "--config.task.ring_radus=3"], "task.ring_radius")],
)
def test_mistakes_are_explained(dohyo, words, message):
    assert message in dohyo("config", *words, status=2)
