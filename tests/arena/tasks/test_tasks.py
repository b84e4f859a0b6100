import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena.tasks import task_settings
from arena.utils import frames

KEY = jax.random.key(0)
make = functools.partial(arena.make, engine="native")


@pytest.fixture(scope="module")
def sumo():
    return make("sumo")


@pytest.fixture(scope="module")
def staged(sumo):
    """One step of sumo from given places. `lying` players start on their backs."""
    step = jax.jit(sumo.step)

    def play(xs, lying=(), steps=0):
        state = sumo.reset(KEY)
        physics = sumo.stand_at(KEY, jnp.array([[x, 0.0] for x in xs]), jnp.array([0.0, np.pi]))
        qpos = physics.qpos.reshape(2, -1)
        for player in lying:
            qpos = qpos.at[player, 2:7].set(jnp.array([0.05, 0.707, 0, -0.707, 0]))
        world = state.world.replace(physics=physics.replace(qpos=qpos.reshape(-1)), steps=jnp.int32(steps))
        return step(state.replace(world=world), jnp.zeros((2, sumo.action_size)))

    return play


@pytest.mark.parametrize(
    ("stage", "outcome", "ending"),
    [
        ({"xs": (-1, 1)}, [0, 0], None),
        ({"xs": (-2.1, 1)}, [-1, 1], "ring_out"),
        ({"xs": (-1, 2.1)}, [1, -1], "ring_out"),
        ({"xs": (-1, 1), "lying": [0]}, [-1, 1], "fall"),
        ({"xs": (-1, 1), "lying": [1]}, [1, -1], "fall"),
        ({"xs": (-1, 1), "lying": [0, 1]}, [0, 0], "fall"),
        ({"xs": (-0.5, 1.3), "steps": 150}, [1, -1], "ring_out"),  # the ring has shrunk to 1.15 m
        ({"xs": (-0.27, 0.27), "steps": 299}, [0, 0], "clock"),
    ],
)
def test_sumo_rules(sumo, staged, stage, outcome, ending):
    state = staged(**stage)
    assert state.outcome.tolist() == outcome
    assert (state.terminated, state.truncated) == (ending is not None, False)
    reasons = [name for name, value in state.summary.items() if value and name.startswith("ended_by/")]
    assert reasons == [f"ended_by/{ending}"] * bool(ending)
    drawn = ending is not None and outcome == [0, 0]
    assert state.reward_terms["draw"].tolist() == [-sumo.settings.rewards["draw"] * drawn] * 2
    np.testing.assert_allclose(state.reward, sum(state.reward_terms.values()), atol=1e-5)


def test_the_time_left_is_observed(sumo, staged):
    column = sumo.spaces.features.index("time_left")
    np.testing.assert_allclose(staged(xs=(-1, 1), steps=74).obs["state"][:, column], 0.75)


def wrestle(sumo, change_state, change_action):
    """A bout's first second, and the same with its start and its actions changed."""
    step, a = jax.jit(sumo.step), sumo.reset(KEY)
    physics = sumo.stand_at(KEY, jnp.array([[-0.3, 0.1], [0.5, 0.3]]), jnp.array([0.2, 3.5]))
    changed = physics.replace(qpos=change_state(physics.qpos.reshape(2, -1)).reshape(-1))
    a, b = (a.replace(world=a.world.replace(physics=p)) for p in (physics, changed))
    for action in 0.2 * jax.random.normal(KEY, (8, 2, sumo.action_size)):
        a, b = step(a, action), step(b, change_action(action))
    assert a.summary["contact"]
    return a, b


def test_sumo_is_the_same_for_both_sides(sumo):
    a, b = wrestle(sumo, lambda qpos: qpos[::-1], lambda action: action[::-1])
    np.testing.assert_allclose(a.obs["state"], b.obs["state"][::-1], atol=1e-2)
    np.testing.assert_allclose(a.reward, b.reward[::-1], atol=1e-2)


def test_the_declared_mirror_is_a_symmetry_of_the_physics(sumo):
    def reflect(qpos):
        root = qpos[:, :7] * jnp.array([[1.0, -1, 1, 1, -1, 1, -1]])
        return jnp.concatenate([root, sumo.spaces.action_mirror(qpos[:, 7:])], axis=1)

    a, b = wrestle(sumo, reflect, sumo.spaces.action_mirror)
    np.testing.assert_allclose(sumo.spaces.feature_mirror(a.obs["state"]), b.obs["state"], atol=1e-2)
    np.testing.assert_allclose(a.reward, b.reward, atol=1e-2)


def test_heading_survives_a_deep_bow():
    for pitch in (0.0, 1.0, np.pi / 2, 2.0):
        (c, s), (cy, sy) = frames.unit(jnp.float32(pitch / 2)), frames.unit(jnp.float32(0.35))
        turned_then_bowed = jnp.array([cy * c, -sy * s, cy * s, sy * c])
        np.testing.assert_allclose(frames.heading(turned_then_bowed), [np.cos(0.7), np.sin(0.7)], atol=1e-5)
        np.testing.assert_allclose(frames.up_in_body(turned_then_bowed), [-np.sin(pitch), 0, np.cos(pitch)], atol=1e-5)


@pytest.mark.parametrize("name", ["stand", "walk", "sumo", "run_to_goal", "kick_and_defend"])
def test_starts_differ_and_penetrate_nothing(name):
    task = make(name)
    states = jax.jit(jax.vmap(task.reset))(jax.random.split(KEY, 200))
    assert states.obs["state"].shape == (200, task.num_players, len(task.spaces.features))
    assert len(np.unique(states.world.physics.qpos, axis=0)) == 200
    data = mujoco.MjData(task.scene.model)
    for qpos in np.asarray(states.world.physics.qpos):
        data.qpos = qpos
        mujoco.mj_forward(task.scene.model, data)
        assert data.contact.dist.min(initial=0) > -1e-4


def test_walk_draws_a_new_target_on_arrival_and_its_time_limit_truncates():
    task = make("walk", seconds=0.07)
    state, step, still = task.reset(KEY), jax.jit(task.step), jnp.zeros((1, task.action_size))
    near = state.world.memory.replace(target=jnp.array([[0.1, 0.0]]))
    state = step(state.replace(world=state.world.replace(memory=near)), still)
    assert state.summary["targets_reached"] == 1
    assert frames.length(state.world.memory.target) > 0.9
    state = step(state, still)
    assert (state.summary["targets_reached"], state.truncated, state.terminated) == (1, True, False)


def test_a_broken_step_has_no_metrics():
    task = make("amp")
    state = jax.jit(task.reset)(KEY)
    physics = state.world.physics.replace(qvel=state.world.physics.qvel + 1e12)
    state = jax.jit(task.step)(state.replace(world=state.world.replace(physics=physics)), state.world.action)
    assert state.broken
    assert state.metrics == {"overflow": 0, "speed": 0}


def test_rewards_starts_and_endings_plug_in():
    arena.REWARDS["height"] = lambda task, step: step.after.players.position[:, 2]
    arena.STARTS["far"] = lambda task, key: task.stand_at(key, jnp.array([[9.0, 0.0]]), jnp.zeros(1))
    arena.ENDINGS["strayed"] = lambda task, now: arena.Ending(terminated=now.players.xy[0, 0] > 5)
    task = make("stand", rewards={"height": 2, "alive": 0}, starts={"far": 3}, endings="strayed,time_limit")
    states = jax.vmap(task.reset)(jax.random.split(KEY, 400))
    states = jax.jit(jax.vmap(task.step))(states, jnp.zeros((400, 1, task.action_size)))
    assert "alive" not in states.reward_terms
    np.testing.assert_allclose(states.reward_terms["height"][:, 0], 2 * states.world.physics.qpos[:, 2])
    assert np.mean(states.terminated) == pytest.approx(0.75, abs=0.07)


class TagSettings(arena.GameSettings):
    name: str = "tag"
    rewards: dict[str, float] = {"result": 1.0, "touch": 2.0, "alive": 1.0}
    starts: dict[str, float] = {"apart": 1.0}
    endings: tuple[str, ...] = ("too_far", "clock")
    line: float = 3.0


class Tag(arena.HumanoidTask):
    """A whole game. It has a term of its own called `touch`, as soccer has, and replaces the shared `alive`."""

    Settings = TagSettings
    teams = (0, 1)

    def features(self, now):
        return [*super().features(now), arena.Feature({"x": 1.0}, now.players.xy[:, :1])]

    def start_apart(self, key):
        return self.stand_at(key, jnp.array([[-1.0, 0.0], [4.0, 0.0]]), jnp.zeros(2))

    def ending_too_far(self, now):
        outside = jnp.abs(now.players.xy[:, 0]) > self.settings.line
        return arena.Ending(terminated=outside.any(), lost=outside)

    def reward_touch(self, step):
        return jnp.array([3.0, 4.0])

    def reward_alive(self, step):
        return jnp.full(2, 5.0)


def test_a_game_owns_its_terms_and_needs_no_registry():
    game = Tag(TagSettings.parse({"endings": {"fall": True}}), engine="native")
    state = jax.jit(lambda: game.step(game.reset(KEY), jnp.zeros((2, game.action_size))))()
    terms = {name: term.tolist() for name, term in state.reward_terms.items()}
    assert terms == {"result": [1, -1], "touch": [6, 8], "alive": [5, 5]}
    assert state.summary["ended_by/too_far"]
    assert game.spaces.features[-1] == "x"


def test_registering_a_game_lists_its_terms_for_it_alone(monkeypatch):
    monkeypatch.setitem(arena.TASKS._entries, "tag", Tag)
    assert "too_far" in arena.ENDINGS
    with pytest.raises(arena.DohyoError, match=r"another game \(tag\), so the task 'sumo'"):
        make("sumo", endings={"too_far": True})


def test_a_registered_term_replaces_a_game_s_own_and_can_call_it(monkeypatch, sumo):
    own = arena.REWARDS["touch"]
    monkeypatch.setitem(arena.REWARDS._entries, "touch", lambda task, step: -own(task, step))
    game = Tag(TagSettings(), engine="native")
    assert arena.REWARDS.find(Tag, "touch", "tag")(game, None).tolist() == [-3, -4]
    with pytest.raises(arena.DohyoError, match="another game"):
        own(sumo, None)


def test_another_game_s_term_may_have_the_weight_0_and_shared_terms_suit_any_task():
    rewards = task_settings({"name": "run_to_goal", "rewards": {"kick": 0, "push": 1, "near_target": 1}}).rewards
    assert (rewards["kick"], rewards["push"], rewards["near_target"]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("summo", {}, "Did you mean 'sumo'"),
        ("sumo", {"engine": "mxj"}, "Did you mean 'mjx'"),
        ("sumo", {"ring_radus": 2}, "Did you mean 'task.ring_radius'"),
        ("sumo", {"body": {"masses": {"haed": 2}}}, "Did you mean 'task.body.masses.head'"),
        ("sumo", {"body": {"masses": {"head": -2}}}, "task.body.masses.head: it should be greater than 0"),
        ("sumo", {"body": {"locked": ["nek"]}}, "Did you mean 'neck'"),
        ("sumo", {"body": "ful"}, "Did you mean 'full'"),
        ("sumo", {"rewards": {"psh": 1}}, "Did you mean 'push'"),
        ("sumo", {"seconds": float("nan")}, "task.seconds"),
        ("sumo", {"ring_radius": 0.5}, "doesn't fit"),
        ("sumo", {"endings": ["fall"]}, "never end"),
        ("sumo", {"physics": {"substeps": 1}}, "at least 60"),
        ("run_to_goal", {"line": 1}, "doesn't fit"),
        ("run_to_goal", {"rewards": {"ball_to_goal": 1}}, "another game"),
        ("sumo", {"starts": ["kick_off"]}, r"start 'kick_off' belongs to another game \(soccer\)"),
        ("sumo", {"rewards": {"kik": 0}}, "Did you mean 'kick'"),
        ("stand", {"rewards": {"approach": 1}}, "no target"),
        ("walk", {"endings": "ring_out,clock"}, "ring_out"),
    ],
)
def test_bad_settings_are_named(name, settings, message):
    with pytest.raises(arena.DohyoError, match=message):
        make(name, **settings)
