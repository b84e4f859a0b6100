import jax
import pytest

from agents import AGENTS, Agent
from arena import DohyoError
from selfplay.cli import overrides
from selfplay.config import recipe_files
from selfplay.config.recipes import resolve
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import ROOT


def shipped(name="arena", **settings):
    return overrides.apply(recipe_files.load(recipe_files.find(name)), settings)


@pytest.mark.parametrize(
    "name",
    [
        "sumo.py",
        "configs/walk.py",
        *sorted(path.stem for path in ROOT.glob("configs/[!_]*.py") if path.stem != "study"),
    ],
)
def test_shipped_recipes_are_found_from_anywhere_and_resolve(name, tmp_path, monkeypatch, menagerie):
    monkeypatch.chdir(tmp_path)
    model = {"task.robot.mjcf": menagerie("g1")["mjcf"]} if name.startswith("g1_") else {}
    config = resolve(shipped(name, **model))
    assert 0 <= config.boundaries[-1] - config.total_steps < config.batch_steps


def test_a_recipe_sizes_itself_and_a_resume_keeps_the_choice(monkeypatch):
    on_cpu = resolve(shipped())
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    on_tpu = resolve(shipped())
    assert on_cpu.num_envs < 1000 < on_tpu.num_envs
    assert sum(on_cpu.agent["hidden"]) < sum(on_tpu.agent["hidden"])
    assert resolve(shipped(), stored=on_cpu) == on_cpu
    assert resolve(shipped(num_envs=8)).num_envs == 8


def test_stages_share_the_body_and_the_steps():
    config = resolve(shipped(**{"task.body.masses.head": 4, "total_steps": 1_638_400, "stages.0.share": 0.8}))
    assert [config.stage_task(stage)["body"]["masses"]["head"] for stage in (0, 1)] == [4, 4]
    assert config.boundaries == [0, 819_200, 1_638_400]
    assert [config.stage_at(step) for step in (0, 819_200, 819_201)] == [0, 0, 1]


def test_a_parent_sets_the_network_and_skips_the_stages_that_it_has_passed():
    walker = load_trained("pusher")
    assert len(resolve(shipped(), parent=walker).stages) == 2
    config = resolve(shipped(**{"sizes.cpu.agent.hidden": 9}), parent=walker._replace(task={"name": "sumo"}))
    assert (len(config.stages), tuple(config.agent["hidden"])) == (1, walker.policy.hidden)
    lopsided = walker._replace(policy=walker.policy.replace(symmetric=False))
    assert not resolve(shipped(), parent=lopsided).agent["symmetric"]


def test_every_stage_s_task_is_spelled_out():
    config = resolve(shipped())
    assert config.stages[0].task["rewards"]["approach"] > 0
    assert resolve(config.to_dict(), stored=config) == config


def test_sizes_fit_an_agent_that_lacks_ppo_s_settings(monkeypatch):
    AGENTS["bare"] = Agent
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert resolve(shipped(**{"agent.name": "bare"})).agent == {"name": "bare", "unroll": 32}


@pytest.mark.parametrize("worlds", [1, 2, 7, 30, 100, 4096])
def test_any_number_of_worlds_divides_into_groups(worlds):
    assert worlds % resolve(toys.recipe(num_envs=worlds, total_steps=1)).league.groups == 0


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("num_env", 1, "Did you mean 'num_envs'"),
        ("agent.learning_rat", 1, "Did you mean 'agent.learning_rate'"),
        ("league.sampler", "lates", "Did you mean 'latest'"),
        ("stages.0.shar", 1, "Did you mean 'stages.0.share'"),
        ("stages.0.task.secnds", 1, "Did you mean 'stages.0.task.seconds'"),
        ("stages.1.anneal", "aliv", "Did you mean 'alive'"),
        ("stages.2.share", 1, "a list of 2"),
        ("seed.x", 1, "seed is 0"),
        ("agent.name", "pop", "Did you mean 'ppo'"),
        ("agent.name", "still", "needs no training"),
        ("agent.discount", 1.5, "agent.discount: it should be less than or equal to 1"),
        ("agent", 3, "agent"),
        ("num_envs", 0, "num_envs"),
        ("num_envs", 2**40, "num_envs"),
        ("num_envs", "many", "num_envs"),
        ("total_steps", 1.5, "total_steps"),
        ("league.groups", 7, "must divide"),
    ],
)
def test_mistakes_are_named(key, value, message):
    with pytest.raises(DohyoError, match=message):
        resolve(shipped(**{key: value}))
