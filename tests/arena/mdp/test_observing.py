import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.observations.observations import scalar
from arena.tasks import override_task
from arena.tasks.locomotion.stand import Stand

KEY = jax.random.key(0)
RICH = {"actor": "default,last_action", "drop": "velocity", "history": 3, "critic": "actor,privileged"}
RANDOMISED = {"mass": (0.8, 1.2), "friction": (0.5, 0.9), "noise": 0.1, "delay": 1}


def make(name="stand", **observations):
    return arena.make(name, engine="native", observations=observations)


def named(task, obs, key="state"):
    names = {"state": task.spaces.features, "critic": task.spaces.critic, "extra": task.spaces.extra}[key]
    return dict(zip(names, np.asarray(obs[key])[0], strict=True))


def roll_out(task, steps):
    """Returns the actions, and the states from the start on."""
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (steps, task.num_players, task.action_size)).astype("f")
    states, step = [jax.jit(task.reset)(KEY)], jax.jit(task.step)
    for action in actions:
        states.append(step(states[-1], action))
    return actions, states


@pytest.fixture(scope="module")
def plain():
    return make("sumo")


@pytest.fixture(scope="module")
def episode():
    """An episode of four steps, and the first step of the next."""
    inner = arena.make("stand", engine="native", observations=RICH, randomise=RANDOMISED, seconds=4 / 30)
    task = arena.AutoReset(inner).showing(["velocity.x", "past4.height", "height", "unknown"])
    assert task.max_steps == 4
    return task, *roll_out(task, 5)


def test_by_default_nothing_is_added_to_the_state(plain):
    state = jax.eval_shape(plain.reset, KEY)
    assert (list(state.obs), state.world.past, plain.spaces.critic, plain.spaces.extra) == (["state"], None, (), ())
    assert plain.spaces.features == plain.observer.catalogue.default
    assert plain.showing(plain.spaces.features) is plain


def test_names_choose_entries_and_groups_in_their_order(plain):
    assert make(actor="up.z, height,spin", drop="[spin.x]").spaces.features == ("up.z", "height", "spin.y", "spin.z")
    gone = set(plain.spaces.features) - set(make("sumo", drop="opponent,time_left").spaces.features)
    assert gone == {name for name in plain.spaces.features if name.startswith("opponent.")} | {"time_left"}


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ({"drop": "time_left"}, "Unknown feature in task.observations.drop: 'time_left'. .*angle, down, height"),
        ({"actor": "velocty"}, "Did you mean 'velocity'"),
        ({"drop": "velocity_x"}, r"Did you mean 'velocity\.x'"),
        ({"critic": "up.w"}, "critic: 'up.w'.*'up.z'"),
        ({"noise": {"gyro": 0.1}}, "noise: 'gyro'"),
        ({"noise": {"spin": -1}}, "task.observations.noise"),
        ({"drop": "last_action"}, "which the actor doesn't observe"),
        ({"actor": "up", "drop": "up"}, "would observe nothing"),
        ({"history": 0}, "task.observations.history"),
    ],
)
def test_mistakes_are_refused(observations, message):
    with pytest.raises(arena.DohyoError, match=message):
        make(**observations)


def test_the_history_holds_what_was_observed_and_starts_afresh_with_each_episode(episode):
    task, _, states = episode
    seen = [named(task, state.obs) | named(task, state.obs, "extra") for state in states]
    assert task.spaces.extra == ("past4.height", "velocity.x")
    for step, now in enumerate(seen):
        start = step // 4 * 4
        for name in (name for name in now if name.startswith("past")):
            assert now[name] == seen[max(start, step - int(name[4]))][name[6:]]
    assert len({now["height"] for now in seen}) == len(seen)
    assert named(task, states[4].final_obs)["past1.height"] == seen[3]["height"]


def test_the_last_action_is_the_one_chosen_and_has_no_noise(episode):
    task, actions, states = episode
    names = [f"last_action.{joint}" for joint in task.spaces.actions]
    seen = [task.spaces.read(state.obs, names) for state in states]
    np.testing.assert_array_equal(seen, [0 * actions[0], *actions[:3], 0 * actions[0], actions[4]])


def test_the_critic_sees_true_values_and_the_randomisation(episode):
    task, _, states = episode
    state = states[2]
    actor, critic = named(task, state.obs), named(task, state.obs, "critic")
    assert critic["clean.height"] == state.world.physics.qpos[2] != actor["height"]
    assert critic["clean.randomised.mass"] == state.world.conditions.dynamics.mass[0] != 1
    assert critic["clean.randomised.friction"] == state.world.conditions.dynamics.friction[0] < 0.9
    assert critic["clean.randomised.delay"] == 1
    assert "clean.velocity.x" in critic
    assert actor.items() <= critic.items()


def test_an_entry_has_the_same_value_whichever_others_are_chosen(episode):
    task, *_ = episode
    usual = arena.AutoReset(arena.make("stand", engine="native", randomise=RANDOMISED))
    expected = jax.jit(usual.reset)(KEY).obs["state"]
    wider = task.showing(usual.spaces.features)
    np.testing.assert_allclose(wider.spaces.read(jax.jit(wider.reset)(KEY).obs, usual.spaces.features), expected, 1e-5)


def test_commands_keep_their_names_and_have_neither_a_history_nor_noise():
    features = make("steer", actor="clean", history=2).spaces.features
    commands = [name for name in features if "command." in name]
    assert commands == [name for name in make("steer").spaces.features if name.startswith("command.")] != []
    with pytest.raises(arena.DohyoError, match="no sensor's reading"):
        make("steer", noise={"command": 0.1})


def test_each_feature_gets_its_own_noise():
    task = make(noise={"spin": 0.5, "spin.z": 0, "up": {"x": 0.1}}, critic="clean")
    obs = jax.jit(jax.vmap(task.reset))(jax.random.split(KEY, 400)).obs
    expected = [{"spin.x": 0.5, "spin.y": 0.5, "up.x": 0.1}.get(name, 0) for name in task.spaces.features]
    np.testing.assert_allclose((obs["state"] - obs["critic"])[:, 0].std(axis=0), expected, rtol=0.15, atol=1e-6)


def test_the_mirrors_hold_with_a_history_the_last_action_and_a_critic():
    task = arena.make("stand", engine="native", observations=RICH, randomise={"mass": (0.8, 1.2)})
    spaces, step = task.spaces, jax.jit(task.step)
    a = jax.jit(task.reset)(KEY)
    qpos = a.world.physics.qpos
    reflected = jnp.concatenate([qpos[:7] * jnp.array([1.0, -1, 1, 1, -1, 1, -1]), spaces.action_mirror(qpos[7:])])
    b = a.replace(world=a.world.replace(physics=a.world.physics.replace(qpos=reflected)))
    for action in np.random.default_rng(0).uniform(-0.3, 0.3, (3, 1, task.action_size)).astype("f"):
        a, b = step(a, action), step(b, spaces.action_mirror(action))
    np.testing.assert_allclose(spaces.feature_mirror(a.obs["state"]), b.obs["state"], atol=1e-3)
    np.testing.assert_allclose(spaces.critic_mirror(a.obs["critic"]), b.obs["critic"], atol=1e-3)


def test_dropping_one_side_ends_the_symmetry_with_a_warning(warnings):
    assert make(drop="down.left_foot").spaces.feature_mirror is None
    assert "down.right_foot is observed without its mirror image" in warnings.text


def test_a_task_of_one_s_own_can_add_default_and_optional_features():
    class Own(Stand):
        def features(self, now):
            return [*super().features(now), scalar("mine", jnp.full(1, 2.0)), scalar("randomised.mass", jnp.zeros(1))]

        def optional_features(self, now):
            return [*super().optional_features(now), scalar("secret", jnp.full(1, 3.0))]

    chosen = {"actor": "mine", "history": 2, "critic": "secret,randomised.mass,randomised.gains"}
    task = Own(Own.Settings.parse({"observations": chosen}), "native")
    obs = jax.jit(task.reset)(KEY).obs
    assert (named(task, obs), obs["critic"].tolist()) == ({"mine": 2, "past1.mine": 2}, [[3, 0, 1]])


def test_another_task_keeps_the_settings_and_skips_only_the_names_that_it_was_handed():
    sumo = {"name": "sumo", "observations": {"drop": "time_left,velocity", "history": 2}}
    features = arena.make(engine="native", **override_task(sumo, {"name": "walk"})).spaces.features
    assert "past1.height" in features
    assert "velocity.x" not in features
    with pytest.raises(arena.DohyoError, match="'ring'"):
        arena.make(engine="native", **override_task(sumo, {"name": "walk", "observations": {"drop": "ring"}}))
    assert "observations" not in override_task({"name": "sumo", "observations": {"history": 1}}, {"name": "walk"})
