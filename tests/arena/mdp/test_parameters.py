import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.mdp import rewards
from arena.tasks import task_settings
from arena.tasks.locomotion.stand import Stand
from selfplay import default_config
from selfplay.cli import overrides
from selfplay.config.recipes import plain, resolve

SUMO = task_settings({"name": "sumo"}).to_dict()
LOW = {"name": "fall", "min_height": 0.5}


def from_flags(*flags, recipe=None):
    _, given = overrides.extract([f"--config.{flag}" for flag in flags])
    return resolve(overrides.apply(recipe or plain(default_config("sumo")), given))


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("rewards", {"approach": {"speed": 2}}, SUMO["rewards"] | {"approach": {"weight": 0.2, "speed": 2}}),
        ("rewards", {"approach": {"weight": 3}}, SUMO["rewards"] | {"approach": 3}),
        (
            "rewards",
            {"near_target": {"weight": 1, "std": 2}},
            SUMO["rewards"] | {"near_target": {"weight": 1, "std": 2}},
        ),
        (
            "rewards",
            [("approach", {"speed": 2})],
            dict.fromkeys(SUMO["rewards"], 0) | {"approach": {"weight": 1, "speed": 2}},
        ),
        ("starts", {"centre": {"weight": 1, "radius": 1}}, {"face_off": 1, "centre": {"weight": 1, "radius": 1}}),
        ("endings", {"fall": {"min_height": 0.5}}, [LOW, "ring_out", "clock"]),
        ("endings", ["clock", LOW], ["clock", LOW]),
    ],
)
def test_parameters_are_stored_beside_the_weight_and_survive_a_stage_and_a_resume(key, value, expected):
    stored = task_settings({"name": "sumo", key: value}).to_dict()
    assert stored[key] == expected
    assert task_settings(stored).to_dict() == stored
    for recipe in (
        {"task": {"name": "sumo", key: value}},
        {"task": {"name": "sumo"}, "stages": [{"task": {key: value}}]},
    ):
        config = resolve(recipe)
        assert config.stage_task(0)[key] == expected
        assert resolve(config.to_dict(), stored=config) == resolve(recipe, stored=config) == config


@pytest.mark.parametrize("order", [1, -1])
def test_flags_set_a_weight_and_a_parameter_in_either_order(order):
    flags = ["task.rewards.near_target.std=2", "task.rewards.near_target=3", "task.endings.fall.min_height=0.5"]
    task = from_flags(*flags[::order]).task
    assert task["rewards"]["near_target"] == {"weight": 3, "std": 2}
    assert task["endings"] == [LOW, "ring_out", "clock"]


def test_a_stage_keeps_the_parameters_that_it_doesn_t_mention():
    task = {"name": "sumo", "rewards": {"approach": {"speed": 2}}, "endings": {"fall": {"min_height": 0.5}}}
    stages = [{"task": {"rewards": ["approach=4"], "endings": "clock,fall"}}, {"task": {"endings": {"fall": False}}}]
    config = from_flags("stages.1.task.rewards.approach.speed=3", recipe={"task": task, "stages": stages})
    first, second = map(config.stage_task, range(2))
    assert (first["rewards"]["approach"], first["endings"]) == ({"weight": 4, "speed": 2}, ["clock", LOW])
    assert (second["rewards"]["approach"], second["endings"]) == ({"weight": 0.2, "speed": 3}, ["ring_out", "clock"])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("rewards.approach.sped=2", "Did you mean 'task.rewards.approach.speed'"),
        ("rewards.alive.speed=2", "task.rewards.alive takes no parameters"),
        ("rewards.approach.speed=0", "Impossible value 0 for task.rewards.approach.speed"),
        ("rewards.approach.speed=fast", "Impossible value 'fast'"),
        ("rewards.approach.speed=inf", "finite"),
        ("rewards.approach.speed=1e999", "finite"),
        ("rewards.near_target.std=2", "Set rewards.near_target.weight too"),
        ("rewards.aproach={'weight': 0, 'speed': 2}", "Did you mean 'approach'"),
        ("endings.fall.height=2", "Did you mean 'task.endings.fall.min_height'"),
        ("endings.fall.weight=2", "Unknown parameter"),
    ],
)
def test_a_wrong_parameter_is_refused(flag, message):
    with pytest.raises(arena.DohyoError, match=message):
        from_flags(f"task.{flag}")


def test_terms_are_called_with_their_parameters():
    class Own(Stand):
        @rewards.potential
        def reward_time(self, now, scale=1):
            return scale * jnp.ones(1) * now.world.steps.astype(float)

        def reward_needy(self, step, *, amount: "float"):
            return jnp.full(1, amount)

    terms = {"time": {"weight": 2, "scale": 1.5}, "needy": {"weight": 1, "amount": "7"}}
    task = Own(Own.Settings.parse({"rewards": terms, "endings": {"fall": {"min_height": 2}}}), "native")
    state = jax.jit(lambda key: task.step(task.reset(key), jnp.zeros((1, 21))))(jax.random.key(0))
    np.testing.assert_allclose([state.reward_terms[name][0] for name in terms], [3, 7])
    assert state.summary["ended_by/fall"]
    with pytest.raises(arena.DohyoError, match=r"task\.rewards\.needy\.amount has no default"):
        Own(Own.Settings.parse({"rewards": {"needy": 1}}), "native")


def test_the_base_classes_have_no_method_that_would_be_taken_for_a_term():
    assert not [name for name in dir(arena.Game) if name.startswith(("reward_", "ending_", "start_"))]


def test_the_exponents_of_deepmimic_are_parameters():
    usual = {"joint_angles": 0.25, "joint_speeds": 0.01, "root_pose": 5, "root_velocity": 1, "key_points": 10}
    doubled = {name: {"weight": 1, "k": 2 * k} for name, k in usual.items()}
    tasks = [arena.make("deepmimic", "native", rewards=terms) for terms in (dict.fromkeys(usual, 1), doubled)]

    @jax.jit
    def terms(key):
        now = tasks[0].first_moment(key)
        late = now.replace(world=now.world.replace(steps=now.world.steps + 1))  # The reference has moved on.
        step = arena.Step(now, late, jnp.zeros(1), jnp.zeros((), bool))
        return [[task._term(rewards.REWARDS, name)(step)[0] for name in usual] for task in tasks]

    plain_terms, sharper = np.array(terms(jax.random.key(0)))
    assert (plain_terms < 0.9999).all()
    np.testing.assert_allclose(sharper, plain_terms**2, rtol=1e-5)
