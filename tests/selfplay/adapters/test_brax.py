import tomllib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax import envs

import arena
import selfplay
from selfplay.adapters.brax import Env
from tests import toys
from tests.helpers import ROOT, assert_same_run, finish, python, stop_at

pytestmark = pytest.mark.filterwarnings("ignore:Brax System")


@pytest.fixture(autouse=True)
def loose_promotion():
    """As Brax needs it."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


@pytest.mark.parametrize(("name", "is_truncated"), [("stand", True), ("sumo", False)])
def test_brax_s_wrappers_tell_a_time_limit_from_a_game_s_clock(name, is_truncated):
    env = Env(name, seconds=0.1, engine="native")
    wrapped = envs.training.EvalWrapper(envs.training.wrap(env, env.episode_length))

    @jax.jit
    def play(keys):
        def step(state, _):
            state = wrapped.step(state, jnp.zeros((2, env.action_size)))
            return state, (state.done, state.info["truncation"], state.obs)

        return jax.lax.scan(step, wrapped.reset(keys), length=6)

    state, (done, truncation, obs) = play(jax.random.split(jax.random.PRNGKey(0), 2))
    assert done[:, 0].tolist() == [0, 0, 1, 0, 0, 1]
    np.testing.assert_array_equal(truncation, done * is_truncated)
    assert obs.shape == (6, 2, env.observation_size)
    totals = state.info["eval_metrics"].episode_metrics
    np.testing.assert_allclose(
        sum(v for k, v in totals.items() if k.startswith("reward/")), totals["reward"], rtol=1e-5
    )


def test_a_task_without_a_stated_length_ends_its_own_episodes():
    env = Env("reach")
    state, step, done = env.reset(jax.random.PRNGKey(0)), jax.jit(env.step), []
    for _ in range(10):
        done.append((state := step(state, jnp.zeros(1))).done)
    assert (env.episode_length, done) == (None, [0] * 9 + [1])


def test_playground_s_action_repeat_is_kept():
    task = arena.make("playground", options={"impl": "jax", "action_repeat": 4})
    assert (task.repeat, task.max_steps) == (4, 250)
    slide = arena.make("brax", env="slide")
    slide.repeat = 2
    before = slide.reset(jax.random.PRNGKey(0))
    after, x = slide.step(before, jnp.ones((1, 1))), before.obs["state"].item()
    assert (after.obs["state"].item(), after.reward.item()) == pytest.approx((x + 1, -abs(x + 0.5) - abs(x + 1)))


class Slide(envs.Env):
    """As `toys.Reach`, with the habits of real environments: dicts written in place, weak types and empty arrays."""

    observation_size, action_size, backend = 1, 1, "none"

    def __init__(self, poisoned=False):
        self.poisoned = poisoned

    def reset(self, rng):
        x = jax.random.uniform(rng, (1,), minval=-2, maxval=2)
        return envs.State(
            jnp.zeros((0, 3)), {"state": x, "other": -x}, jnp.array(0.0), jnp.array(0.0), info={"steps": 0}
        )

    def step(self, state, action):
        state.info["steps"] += 1
        x = state.obs["state"] + 0.5 * action + (jnp.nan if self.poisoned else 0)
        return state.replace(obs={"state": x, "other": -x}, reward=-jnp.abs(x[0]), done=jnp.abs(x[0]) > 4)


envs.register_environment("slide", Slide)


def test_an_environment_of_one_s_own_is_learned_and_resumed(tmp_path):
    recipe = toys.recipe("brax", 30)
    recipe["task"] |= {"env": "slide", "episode_length": 10}
    recipe["checkpoint_every"] = 10**6
    selfplay.train(recipe, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        selfplay.train(recipe, tmp_path / "cut", hooks=[stop_at(3)])
    selfplay.train(recipe, tmp_path / "cut")
    assert_same_run(tmp_path / "whole", tmp_path / "cut")
    task = arena.make(**recipe["task"])
    report = selfplay.play(task, selfplay.load_player(str(tmp_path / "cut"), task)).report()
    assert (report["mean_return"] > -2.5, report["mean_ep_len"]) == (True, 10)


def test_a_step_leaves_its_state_alone_and_a_nan_breaks_the_world():
    task = arena.make("brax", env="slide", options={"poisoned": True})
    before = task.reset(jax.random.PRNGKey(0))
    after = task.step(before, jnp.zeros((1, 1)))
    assert (after.broken, after.truncated, after.reward[0], before.world[0].info["steps"]) == (True, True, 0, 0)
    assert after.obs["state"] == before.obs["state"]


@pytest.mark.parametrize(
    "settings",
    [{"name": "brax", "env": "inverted_pendulum", "options": {"backend": "spring"}}, {"name": "playground"}],
    ids=["brax", "playground"],
)
def test_the_libraries_own_environments_fit_the_trainer(settings):
    recipe = toys.recipe(settings["name"])
    recipe["task"] |= settings
    trainer = selfplay.Trainer(recipe)
    state = jax.eval_shape(trainer.init, jax.random.PRNGKey(0))
    after, metrics = jax.eval_shape(trainer.iterate, state)
    assert jax.tree.leaves(after) == jax.tree.leaves(state)
    assert "episode/return" in metrics
    with pytest.raises(arena.DohyoError, match="failed to start"):
        arena.make(**settings | {"options": {"colour": "red"}})


def test_brax_is_always_installed_and_the_command_line_starts_without_importing_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert any(requirement.startswith("brax") for requirement in project["dependencies"])
    assert "brax" in project["optional-dependencies"]  # The released manual says to install this extra.
    out, _ = finish(python("-c", "import sys, selfplay.cli.main; print('brax' in sys.modules)"))
    assert out == "False\n"
