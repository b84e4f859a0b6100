"""The tutorial's game, and the commands that the tutorial gives for it."""

import ast
import re
import runpy
import shlex
import shutil

import jax
import jax.numpy as jnp
import onnx
import pytest

import arena
import selfplay
from selfplay.store.players import load_trained
from selfplay.watch.page import Page
from tests.helpers import ROOT, rows

EXAMPLE = ROOT / "examples" / "tag.py"
PAGE = (ROOT / "docs" / "own-game.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Returns a function that unregisters the game, as a new process would. It is also forgotten after the test."""
    monkeypatch.setattr(arena.TASKS, "_entries", entries := dict(arena.TASKS._entries))
    return lambda: entries.pop("tag", None)


def test_the_tutorial_shows_the_whole_example_which_uses_only_public_names():
    source = EXAMPLE.read_text(encoding="utf-8")
    assert "".join(BLOCKS[:6]).split() == source.split()
    public = {"arena": arena.__all__, "selfplay": selfplay.__all__}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert node.module.partition(".")[0] not in public
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            assert node.attr in public.get(getattr(node.value, "id", ""), [node.attr])


def test_the_game_passes_its_check_and_the_last_example_can_be_made():
    names = runpy.run_path(str(EXAMPLE))
    exec("\n".join(BLOCKS[6:]), names)
    sparring = names["Sparring"](arena.GameSettings(rewards={"punch": 1}), "native")
    assert jax.eval_shape(sparring.reset, jax.random.key(0)).reward_terms["punch"].shape == (2,)


def test_walkers_tag_each_other_and_the_last_to_be_it_loses():
    runpy.run_path(str(EXAMPLE))
    task = arena.make("tag", "native", seconds=4, endings=["clock"], radius=1.5)  # The runner stays near the centre.
    seen = []
    results = selfplay.play(
        task, selfplay.load_player("pretrained:walk", task), episodes=4, watcher=lambda *step: seen.append(step[1:])
    )
    before, after = jax.tree.map(lambda *steps: jnp.stack(steps), *seen)
    tagged = after.reward_terms["tag"] < 0
    assert tagged.any()
    assert (tagged == after.world.memory.it & ~before.world.memory.it).all()
    assert ((after.outcome[-1] < 0) == before.world.memory.it[-1]).all()
    assert (results.summary["tags"] == after.world.memory.tags[-1, jnp.arange(4), results.side]).all()


def test_the_tutorial_s_commands_work(dohyo, forget, tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    shutil.copy(EXAMPLE, tmp_path / "examples")
    monkeypatch.setattr(Page, "serve", lambda page, until: [page._show.advance() for _ in range(6)])
    short = ["--config.task.seconds=0.2", "--config.engine=native"]
    small = ["num_envs=8", "total_steps=512", "evaluation.every=0", "report=False", "task.rewards.tag.penalty=0.5"]
    quick = {
        "train": [*short, *(f"--config.{setting}" for setting in small)],
        "match": [*short, "--episodes=2"],
        "render": ["--size=192x108", "--episodes=1"],
        "watch": [*short, "--port=0"],
        "tournament": [*short, "--episodes=2"],
        "export": [],
    }
    commands = [shlex.split(line)[1:] for line in re.findall(r"^dohyo .*$", PAGE, re.M)]
    figures = {}
    for (name, flags), command in zip(quick.items(), commands, strict=True):
        forget()
        figures[name] = dohyo(*command, *flags)
    assert "episode/tags" in rows("runs/tag")[-1]
    assert load_trained("runs/tag").task["rewards"]["tag"] == {"weight": 10, "penalty": 0.5}
    assert (figures["match"]["wins"] + figures["match"]["losses"], figures["match"]["tags"]) == (2, 0)
    assert (tmp_path / "tag.mp4").stat().st_size > 1000
    assert figures["watch"]["wins"] + figures["watch"]["losses"] == 1
    assert len(figures["tournament"]["players"]) == 3
    assert "centre.x" in str(onnx.load("tag.onnx").metadata_props)
    forget()
    assert "give that recipe as --config" in dohyo("match", "runs/tag", "still", status=2)
