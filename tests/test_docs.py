import re
import runpy

import jax
import numpy as np
import pytest

import agents
import arena
from agents.vla import Percept
from dohyo_bot import Export
from selfplay.cli.main import run
from selfplay.config.recipes import resolve
from tests.helpers import ROOT


def run_examples(page):
    blocks, names = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S), {}
    exec("\n".join(blocks), names)
    return names


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("python.md")["policy"].hidden == (128, 128)


def test_the_networks_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(agents.NETWORKS, "_entries", dict(agents.NETWORKS._entries))
    policy = run_examples("networks.md")["gated"]
    obs = np.random.default_rng(0).standard_normal((2, len(policy.features)), np.float32)
    np.testing.assert_allclose(Export("gated.onnx").act(obs), jax.jit(agents.Policy.best)(policy, obs), atol=1e-6)


def test_the_observations_examples_run(monkeypatch):
    monkeypatch.setattr(arena.TASKS, "_entries", dict(arena.TASKS._entries))
    names = run_examples("observations.md")
    assert names["action"].shape == (2, 21)
    assert resolve(names["get_config"]()).task["observations"]["noise"] == {"spin": 0.02, "speed": 0.1}


def test_the_adapters_examples_run():
    assert run_examples("adapters.md")["obs"].shape[0] == 4


def test_the_safety_examples_run():
    assert run_examples("safety.md")["readings"]["tilt"].violated.shape == (1,)
    percept = Percept(np.ones((2, 16, 16, 3), np.uint8), ["Go."] * 2, {})
    assert run_examples("studies.md")["VLAS"]["mine"]("", None).act(percept).activations["colour"].shape == (2, 3)


def test_the_stacking_example_runs():
    assert run_examples("stacking.md")["state"].reward.shape == (4,)


def test_the_bot_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["export", "pretrained:sumo", "--out=champion.onnx"]) == 0
    assert run_examples("export.md")["data"].time >= 0.5


def test_the_example_recipe_resolves():
    assert resolve(run_examples("training.md")["get_config"]()).stage_task(0)["body"]["locked"] == []


def test_ci_runs_the_readme_s_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(encoding="utf-8"), re.M)
    assert command in (ROOT / ".ci" / "run").read_text()


def test_the_page_of_settings_is_filled_from_the_code():
    hook = runpy.run_path(str(ROOT / "docs" / "hooks.py"))["on_page_markdown"]
    page = hook((ROOT / "docs" / "settings.md").read_text(encoding="utf-8"))
    sumo = page.partition("### The task `sumo`")[2].partition("###")[0]
    assert "| `task.ring_radius` | `2.0` | The ring's radius" in sumo
    assert "task.physics.substeps" in page
    assert "task.physics.substeps" not in sumo  # It is among the settings that all humanoid tasks share.


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_the_files_that_a_page_names_exist(page):
    text = page.read_text(encoding="utf-8")
    folders = "agents|arena|benchmarks|configs|docs|dohyo_bot|examples|notebooks|selfplay|tests"
    paths = re.findall(rf"[` (]((?:{folders})/[-\w/.]*(?:\w|/))", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_architecture_page_names_every_folder_of_the_packages():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    for package in ("arena", "agents", "selfplay"):
        table = text.partition(f"| `{package}/` | Contents |")[2].partition("\n\n")[0]
        folders = [path.parent.name for path in ROOT.glob(f"{package}/*/__init__.py")]
        assert len(folders) > 5
        assert [folder for folder in folders if f"`{folder}/`" not in table] == []
