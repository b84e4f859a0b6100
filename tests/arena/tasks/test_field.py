import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena

pytestmark = pytest.mark.xdist_group("field")
KEY = jax.random.PRNGKey(0)
RACE, PASS, KICK = "run_to_goal", "you_shall_not_pass", "kick_and_defend"


@functools.cache
def compiled(name):
    task = arena.make(name, engine="native")
    return task, jax.jit(task.reset)(KEY), jax.jit(task.step)


def staged(name, xs=(-1.0, 3.0), lying=(), out=(False, False), steps=0, ball=(0, 0, 0.15), ball_speed=0):
    """A state with the players at given places. `lying` ones are on their backs, and those `out` have fallen before."""
    state = compiled(name)[1]
    world = jax.tree.map(np.array, state.world)
    qpos = world.physics.qpos[:56].reshape(2, -1)
    qpos[:, 0], qpos[:, 1] = xs, (-1, 1)
    qpos[list(lying), 2:7] = (0.05, 0.707, 0, -0.707, 0)
    if name == KICK:
        world.physics.qpos[56:59], world.physics.qvel[54] = ball, ball_speed
    return state.replace(world=world.replace(steps=np.int32(steps), memory=world.memory.replace(out=np.array(out))))


def step(name, state):
    return compiled(name)[2](state, np.zeros((2, 21), np.float32))


@pytest.mark.parametrize(
    ("name", "stage", "first_wins", "ending"),
    [
        (RACE, {"xs": (3.9, -3.9)}, 0, None),
        (RACE, {"xs": (4.1, -3.9)}, 1, "finish"),
        (RACE, {"xs": (3.9, -4.1)}, -1, "finish"),
        (RACE, {"xs": (4.1, -4.1)}, 0, "finish"),
        (RACE, {"xs": (-4.1, 4.1)}, 0, None),
        (RACE, {"lying": [1]}, 0, None),
        (RACE, {"xs": (4.1, 0), "out": (True, False)}, 0, None),
        (RACE, {"lying": [0], "out": (False, True)}, 0, "runners_down"),
        (RACE, {"steps": 239}, 0, "clock"),
        (PASS, {"xs": (4.1, 0)}, 1, "finish"),
        (PASS, {"xs": (0, -4.1), "lying": [1]}, 0, None),
        (PASS, {"xs": (0, -4.1)}, 0, None),
        (PASS, {"lying": [0]}, -1, "runners_down"),
        (PASS, {"steps": 239}, -1, "clock"),
        (KICK, {"lying": [0, 1]}, 0, None),
        (KICK, {"ball": (4.1, 2.9, 0.15), "out": (True, False)}, 1, "goal"),
        (KICK, {"ball": (4.1, -3.1, 0.15)}, -1, "miss"),
        (KICK, {"ball": (4.1, 0, 2.1)}, -1, "miss"),
        (KICK, {"xs": (-1, 1.4)}, 1, "off_line"),
        (KICK, {"steps": 149, "ball": (4.1, 0, 0.15)}, 1, "clock goal"),
        (KICK, {"steps": 149}, -1, "clock"),
    ],
)
def test_rules(name, stage, first_wins, ending):
    state = step(name, staged(name, **stage))
    assert state.outcome.tolist() == [first_wins, -first_wins]
    assert (state.terminated, state.truncated) == (ending is not None, False)
    reasons = [name for name, value in state.summary.items() if value and name.startswith("ended_by/")]
    assert reasons == [f"ended_by/{rule}" for rule in (ending or "").split()]


@pytest.mark.parametrize(("xs", "aside", "cost"), [((-1, 1), 0.3, 1.0), ((-1, 1), 1.0, 0), ((1, -1), 0.3, 0)])
def test_only_an_opponent_ahead_in_one_s_lane_costs(xs, aside, cost):
    state = staged(RACE, xs)
    state.world.physics.qpos[[1, 29]] = (0, aside)
    np.testing.assert_allclose(step(RACE, state).reward_terms["head_on"], -cost, atol=0.02)


def test_a_knock_down_pays_once():
    first = step(PASS, staged(PASS, lying=[1]))
    assert first.reward_terms["knock_down"].tolist() == [10, -10]
    assert step(PASS, first).reward_terms["knock_down"].tolist() == [0, 0]


def test_shaping_adds_up_to_the_ground_that_was_gained():
    state, gained = staged(KICK, ball_speed=3.0), 0
    for _ in range(20):
        gained += (state := step(KICK, state)).reward_terms["ball_to_goal"] / 5
    x = state.world.physics.qpos[56]
    assert 0.9 < x < 1.4  # it slides, and then rolls at 5/7 of the speed
    np.testing.assert_allclose(gained, [x, -x], atol=1e-4)
    state = staged(PASS)
    state.world.physics.qvel[[0, 27]] = (1.5, -3.0)
    after = step(PASS, state)
    x = after.world.physics.qpos[0] + 1
    np.testing.assert_allclose(after.reward_terms["lead"] / 5, [x, -x], atol=1e-5)


def test_both_runners_see_the_same_game():
    state = staged(RACE, xs=(0.5, 2.0), out=(True, False))
    turned = staged(RACE, out=(False, True))
    qpos = state.world.physics.qpos.reshape(2, -1)[::-1].copy()
    w, x, y, z = qpos[:, 3:7].T.copy()
    qpos[:, :2], qpos[:, 3:7] = -qpos[:, :2], np.column_stack([-z, -y, x, w])  # half a turn about the centre
    turned.world.physics.qpos[:] = qpos.reshape(-1)
    a, b = step(RACE, state), step(RACE, turned)
    np.testing.assert_allclose(a.obs["state"], b.obs["state"][::-1], atol=1e-3)
    np.testing.assert_allclose(a.reward, b.reward[::-1], atol=1e-3)


@pytest.mark.parametrize("name", [PASS, KICK])
def test_the_declared_mirror_is_a_symmetry(name):
    spaces, state = compiled(name)[0].spaces, staged(name, ball=(1, 0.4, 0.5), ball_speed=1.0)
    image = staged(name, ball=(1, -0.4, 0.5), ball_speed=1.0)
    qpos = image.world.physics.qpos[:56].reshape(2, -1)
    qpos[:, :7] *= (1, -1, 1, 1, -1, 1, -1)
    qpos[:, 7:] = spaces.action_mirror(jnp.asarray(qpos[:, 7:]))
    a, b = step(name, state), step(name, image)
    np.testing.assert_allclose(spaces.feature_mirror(a.obs["state"]), b.obs["state"], atol=1e-3)
    np.testing.assert_allclose(a.reward, b.reward, atol=1e-3)


@pytest.mark.parametrize(("ys", "width", "first_wins"), [((0.7, 2), 1.5, 0), ((-0.8, 0), 1.5, -1), ((-0.8, 0), 2, 0)])
def test_only_the_runner_must_keep_to_the_lane(ys, width, first_wins):
    task = arena.make(PASS, engine="native", endings={"off_lane": {"width": width}})
    state = staged(PASS)
    state.world.physics.qpos[:56].reshape(2, -1)[:, 1] = ys
    ending = task.endings(task.moment(jax.device_put(state)))["off_lane"]
    assert (ending.terminated, ending.lost.tolist()) == (bool(first_wins), [bool(first_wins), False])
    assert task.scene.model.site("lane").size[1] == width / 2
