"""A program written against the release keeps working. Additions pass, while removals and changes fail."""

import json
import re

import gymnasium
import jax
import pytest

import arena
import selfplay
from tests.released import interface
from tests.released.commands import RELEASE, REPORTING, dohyo, key_paths

RELEASED = json.loads((RELEASE / "interface.json").read_text())


@pytest.mark.parametrize("name", RELEASED["members"])
def test_a_public_name_keeps_its_members_and_arguments(name):
    assert set(RELEASED["members"][name]) - set(interface.members(name)) == set()
    signatures = interface.signatures(name)
    for key, released in RELEASED["signatures"].items():
        if key == name or key.startswith(f"{name}."):
            assert interface.broken_calls(released, signatures[key]) == [], key


def test_the_public_names_are_still_exported():
    assert set(RELEASED["members"]) - set(interface.public_names()) == set()


@pytest.mark.parametrize(
    ("function", "faults"),
    [
        (lambda task, episodes=100, *, seed=0, **settings: None, []),
        (lambda task="sumo", episodes=100, seed=0, added=None, **renamed: None, []),
        (lambda env, episodes=100, *, seed=0, **settings: None, ["task is gone", "env is new and required"]),
        (lambda task, added=None, episodes=100, *, seed=0, **settings: None, ["episodes has moved"]),
        (lambda task, *, episodes=100, seed=0, **settings: None, ["episodes has moved"]),
        (lambda task, episodes=10, *, seed=0, **settings: None, ["the default of episodes has changed"]),
        (lambda task, episodes=100, *, seed, **settings: None, ["the default of seed has changed"]),
        (lambda task, episodes=100, *, seed=0: None, ["*settings is gone"]),
    ],
)
def test_the_check_of_arguments_allows_only_additions(function, faults):
    released = interface.parameters(lambda task, episodes=100, *, seed=0, **settings: None)
    assert interface.broken_calls(released, interface.parameters(function)) == faults


def test_the_documented_attributes_of_returned_objects_remain():
    """The manual names these, though their classes aren't exported."""
    state = jax.eval_shape(arena.AutoReset(arena.make("stand")).reset, jax.random.key(0))
    assert state.final_obs.keys() == state.obs.keys()
    assert (state.episode_return.shape, state.episode_length.shape) == ((1,), ())
    trainer = selfplay.Trainer(selfplay.default_config("sumo"))
    assert callable(trainer.task.stand_at)
    pool = jax.eval_shape(trainer.init, jax.random.PRNGKey(0)).pool
    slots = trainer.config.league.pool_size
    assert pool.serials.shape == pool.ratings.shape == jax.eval_shape(type(pool).win_rates, pool).shape == (slots,)
    assert (pool.results.shape, pool.learner_rating.shape) == ((slots, 3), ())


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_keeps_its_arguments(command):
    released, now = RELEASED["commands"][command], interface.command_lines()[command]
    assert released["takes"].items() - now["takes"].items() == set()
    assert set(now["requires"]) <= set(released["requires"])


@pytest.mark.parametrize("name", RELEASED["json_keys"])
def test_a_command_keeps_its_json_keys(name, files):
    assert set(RELEASED["json_keys"][name]) - key_paths(dohyo(REPORTING[name])) == set()


@pytest.mark.parametrize("config", RELEASED["config_keys"])
def test_a_config_keeps_its_keys_and_choices(config):
    assert set(RELEASED["config_keys"][config]) - set(interface.config_keys()[config]) == set()


@pytest.mark.parametrize("recipe", RELEASED["recipes"])
def test_a_shipped_recipe_keeps_its_name_and_sections(recipe):
    assert set(RELEASED["recipes"][recipe]) - set(selfplay.shipped_config(recipe)) == set()


@pytest.mark.parametrize(("name", "task"), RELEASED["gymnasium_ids"].items())
def test_a_gymnasium_id_keeps_its_task(name, task):
    assert interface.gymnasium_ids()[name] == task
    spec = gymnasium.spec(name)
    load = gymnasium.envs.registration.load_env_creator
    assert load(spec.entry_point) is interface.find("selfplay.adapters.gymnasium.Env")
    assert load(spec.vector_entry_point) is interface.find("selfplay.adapters.gymnasium.VectorEnv")


def test_the_released_python_examples_run_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (RELEASE / "python.md").read_text(encoding="utf-8"), re.S)
    assert len(examples) == 9
    exec("\n".join(examples), {})  # They make their own assertions.
