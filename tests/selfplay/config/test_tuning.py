import json

import jax
import pytest

import selfplay
from arena import DohyoError
from selfplay.cli import overrides
from selfplay.config.recipes import plain, resolve
from selfplay.config.tuning import mark_as_tuned, with_stored_tuning
from selfplay.store.players import load_trained
from selfplay.store.shipped import SHIPPED


def recipe(unroll, share):
    config = selfplay.default_config("sumo")
    config.agent.unroll = unroll
    config.stages = [{"task": {"name": "walk"}}, {"anneal": ["alive"], "anneal_share": share}]
    mark_as_tuned(config, "agent.unroll", "stages.-1.anneal_share")
    return plain(config)


@pytest.mark.parametrize("skipped_stages", [0, 1])
def test_a_run_keeps_its_own_values_of_the_tuned_settings(skipped_stages):
    stored = resolve(recipe(32, 0.3))
    stored = stored.model_copy(update={"stages": stored.stages[skipped_stages:]})
    resumed = resolve(with_stored_tuning(recipe(16, 0.1), stored))
    assert (resumed.agent["unroll"], resumed.stages[-1].anneal_share) == (32, 0.3)


@pytest.mark.parametrize("unroll", [8, 16])
def test_a_tuned_setting_that_the_user_gives_is_left_to_conflict(unroll):
    given = overrides.apply(recipe(16, 0.1), {"agent.unroll": unroll, "stages.1.anneal_share": 0.1})
    assert with_stored_tuning(given, resolve(recipe(32, 0.3))) == given


def test_the_rest_of_a_sweep_is_tuned_as_its_first_runs_were(dohyo, tmp_path):
    def sweep(unroll, seeds):
        lines = [
            "from selfplay.config.tuning import mark_as_tuned",
            "from ml_collections import ConfigDict",
            "from tests import toys",
        ]
        lines += [
            "def get_config():",
            f"    config = ConfigDict(toys.recipe('reach', 2, agent={{'unroll': {unroll}}}))",
        ]
        lines += ["    mark_as_tuned(config, 'agent.unroll')", "    return config"]
        (tmp_path / "tuned.py").write_text("\n".join(lines) + "\n" * unroll)
        dohyo("sweep", "--config=tuned.py", f"--seeds={seeds}", "--workdir=sweep", "--metric=agent/entropy")

    sweep(8, seeds=1)
    sweep(4, seeds=2)
    records = [json.loads(path.read_text()) for path in tmp_path.glob("sweep/*/*/config.json")]
    assert [record["config"]["agent"]["unroll"] for record in records] == [8, 8]


@pytest.fixture
def plan_exploit(dohyo, monkeypatch):
    """Gives the folder's name and the agent's settings with which `exploit` would train."""
    planned = []

    def stop(recipe, workdir, *_):
        planned.append((workdir.name, resolve(recipe).agent))
        raise DohyoError("The plan is enough.")

    def plan(*flags):
        dohyo("exploit", "pretrained:sumo", *flags, status=2)
        return planned.pop()

    monkeypatch.setattr("selfplay.run.loop.train", stop)
    return plan


def test_an_exploit_returns_to_the_default_folder_that_the_release_chose(plan_exploit, monkeypatch, tmp_path):
    monkeypatch.setitem(SHIPPED, "pretrained:sumo", "sumo-v1.npz")  # The name also depends on the victim's weights.
    (tmp_path / "runs" / "exploit-df8c49f4").mkdir(parents=True)
    assert plan_exploit()[0] == "exploit-df8c49f4"


def test_exploits_that_learn_differently_have_different_folders_and_adam_keeps_its_own_rate(plan_exploit):
    flags = [[], ["--config.agent.optimizer=adam"], ["--config.agent.entropy_weight=0.002"], []]
    names, agents = zip(*(plan_exploit(*each) for each in flags), strict=True)
    assert len(set(names)) == 3
    assert names[0] == names[-1]
    assert [(agent["optimizer"], agent["learning_rate"]) for agent in agents[:2]] == [("soap", 3e-3), ("adam", 8e-4)]


def test_a_rate_in_sizes_prevails_over_the_tuned_one_but_not_over_the_users():
    config = selfplay.shipped_config("walk")
    assert resolve(config).agent["learning_rate"] == 1.5e-3
    config.sizes.cpu.agent = {"learning_rate": 1e-4}
    assert resolve(config).agent["learning_rate"] == 1e-4
    assert resolve(overrides.apply(plain(config), {"agent.learning_rate": 1.5e-3})).agent["learning_rate"] == 1.5e-3


@pytest.mark.parametrize("name", ["arena", "sumo", "stand", "walk", "steer", "run_to_goal"])
def test_soap_takes_at_least_as_many_gradient_steps_on_an_accelerator(name, monkeypatch):
    on_cpu = resolve(selfplay.shipped_config(name))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    on_gpu = resolve(selfplay.shipped_config(name))
    assert all(on_gpu.agent[key] == on_cpu.agent[key] for key in ("optimizer", "unroll", "epochs"))
    assert on_gpu.total_steps / on_gpu.agent["minibatch_size"] >= on_cpu.total_steps / on_cpu.agent["minibatch_size"]


def test_a_run_with_the_first_accelerator_sizes_keeps_them(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    old = {"optimizer": "adam", "unroll": 32, "minibatch_size": 16_384, "epochs": 4, "learning_rate": 5e-4}
    recipe = plain(selfplay.shipped_config("arena"))
    stored = resolve(overrides.apply(recipe, {f"agent.{key}": value for key, value in old.items()}))
    recipe = plain(selfplay.shipped_config("arena"))
    assert resolve(with_stored_tuning(recipe, stored), stored) == stored


def test_a_run_on_an_accelerator_resumes_with_no_word_of_outdated_values(monkeypatch):
    said = []
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr("selfplay.config.tuning._log.info", lambda *words: said.append(words))
    stored = resolve(selfplay.shipped_config("arena"))
    assert resolve(with_stored_tuning(plain(selfplay.shipped_config("arena")), stored), stored) == stored
    assert said == []


@pytest.mark.parametrize(
    ("name", "task", "agent"), [("deepmimic", "deepmimic", "ppo"), ("amp_location", "location", "amp")]
)
def test_a_run_from_before_a_recipe_gained_settings_and_reward_terms_resumes_without_them(name, task, agent):
    stored = resolve(selfplay.default_config(task, agent=agent))
    assert resolve(with_stored_tuning(plain(selfplay.shipped_config(name)), stored), stored) == stored


def test_a_network_that_a_recipe_asks_for_prevails_over_the_parents():
    config = selfplay.default_config("soccer")
    selfplay.use_soap(config, attention=16, hidden=(192, 128))
    agent = resolve(config, parent=load_trained("pretrained:strike")).agent
    assert (agent["attention"], list(agent["hidden"])) == (16, [192, 128])


@pytest.mark.parametrize("given", [{}, {"task.rewards.shot": 10}, {"task.rewards.obedience": 2}])
def test_a_run_from_before_a_recipe_changed_its_agent_and_a_terms_parameters_resumes_as_it_was(given):
    released = selfplay.default_config("strike")
    released.agent.gae_lambda = 0.95
    present = overrides.apply(plain(selfplay.shipped_config("strike")), given)
    for stored in (resolve(overrides.apply(plain(released), given)), resolve(present)):
        assert resolve(with_stored_tuning(present, stored), stored) == stored


def test_an_override_that_a_stage_replaces_brings_a_warning(monkeypatch):
    said = []
    monkeypatch.setattr("selfplay.cli.overrides._log.warning", lambda *words: said.append(words[-1]))
    recipe = plain(selfplay.shipped_config("champion"))
    overrides.apply(recipe, {"agent.max_std": 1, "stages.2.agent.max_std": 1, "agent.epochs": 1})
    overrides.apply(recipe, {"agent.learning_rate": 1e-5})
    assert said == ["stages.2.agent.learning_rate"]
