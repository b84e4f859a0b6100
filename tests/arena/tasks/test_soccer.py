import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from scipy.stats import skellam

import arena
import selfplay
from arena.mdp.commands import MOVES
from arena.mdp.world import Moment, Step
from arena.observations import footwork
from arena.observations.positioning import Cover

pytestmark = pytest.mark.xdist_group("soccer")
KEY = jax.random.PRNGKey(0)
PLACES = [(-1.0, 0.5), (-3.0, -1.5), (1.5, -0.5), (3.0, 2.0)]
HALF_A_TURN, BALL, BALL_SPEED = np.array([2, 3, 0, 1]), slice(-7, -4), slice(-6, -3)


@functools.cache
def compiled():
    task = arena.make("soccer", engine="native", team_size=2)
    return task, jax.jit(task.reset)(KEY), jax.jit(task.step)


def staged(ball=(0.3, 1.0, 0.15), speed=(0, 0, 0), lying=(), steps=0, idle=0, lead=0.0, seconds_after=0.0):
    state = compiled()[1]
    world = jax.tree.map(np.array, state.world)
    bodies(world)[:, :2] = PLACES
    bodies(world)[list(lying), 2:7] = (0.05, 0.707, 0, -0.707, 0)
    world.physics.qpos[BALL], world.physics.qvel[BALL_SPEED] = ball, speed
    memory = world.memory.replace(idle=np.int32(idle), lead=np.float32(lead), seconds_after=np.float32(seconds_after))
    return state.replace(world=world.replace(steps=np.int32(steps), memory=memory))


def bodies(world):
    return world.physics.qpos[:-7].reshape(4, -1)


def step(state):
    return compiled()[2](state, np.zeros((4, 21), np.float32))


def unshared(name, before, after):
    task = compiled()[0]
    moments = (Moment(w, task.players(w.physics)) for w in jax.device_put((before.world, after.world)))
    return arena.REWARDS[name](task, Step(*moments, after.outcome, after.terminated))


@pytest.mark.parametrize(
    ("stage", "first_wins", "ending"),
    [
        ({"ball": (4.4, 1.0, 0.15)}, 0, None),
        ({"ball": (4.55, 1.0, 0.15)}, 1, "goal"),
        ({"ball": (-4.55, -1.0, 1.5)}, -1, "goal"),
        ({"lying": [0, 1]}, 0, None),
        ({"steps": 599}, 0, "clock"),
        ({"idle": 208}, 0, None),
        ({"idle": 209}, 0, "idle"),
        ({"lying": range(4)}, 0, "dead_ball"),
        ({"lying": range(4), "speed": (1, 0, 0)}, 0, None),
    ],
)
def test_rules(stage, first_wins, ending):
    state = step(staged(**stage))
    assert state.outcome.tolist() == [first_wins] * 2 + [-first_wins] * 2
    assert (state.terminated, state.truncated) == (ending in ("goal", "dead_ball", "clock"), ending == "idle")
    reasons = [name for name, value in state.summary.items() if value and name.startswith("ended_by/")]
    assert reasons == [f"ended_by/{ending}"] * bool(ending)


@pytest.mark.parametrize(
    ("ball", "speed"),
    [
        ((4, 1.6, 0.15), (25, 0, 0)),
        ((-4, 0, 2.2), (-25, 0, 0)),
        ((0, -2.5, 1), (0, -25, 0)),
        ((-4, 2.5, 1), (-9, 9, 0)),
    ],
)
def test_walls_send_back_all_but_a_goal(ball, speed):
    state = staged(ball, speed)
    for _ in range(6):
        assert not (state := step(state)).done
    assert np.dot(state.world.physics.qvel[BALL_SPEED], speed) < 0


def test_a_touch_pays_once_and_restarts_the_idle_clock():
    states = [staged(ball=(-1.0, 0.5 + 0.5, 0.85), speed=(0, -4, 0), idle=100)]
    for _ in range(6):
        states.append(step(states[-1]))
    touches = sum(unshared("touch", *states[index : index + 2]) for index in range(6))
    assert touches.tolist() == [1, 0, 0, 0]
    assert states[-1].world.memory.idle < 6


def test_shaping_is_the_change_in_a_potential():
    before, after = staged(ball=(-1.0, 2.5, 0.15)), staged(ball=(2.0, 0.5, 0.15))
    lead = ((np.hypot(5.5, 1.2) - 2.5) - (np.hypot(3.5, 1.2) - 6.5)) / 2
    np.testing.assert_allclose(unshared("ball_to_goal", before, after), [lead, lead, -lead, -lead], atol=1e-5)
    assert unshared("near_ball", before, after)[0] == pytest.approx(2 - 3)
    assert unshared("alignment", before, after)[0] == pytest.approx(3 / np.hypot(3, 0.5) + 2.5 / 6.5, abs=1e-5)


def touched(moment, player):
    moment.world.physics.contacts[compiled()[0].scene.model.sensor(f"{player}/ball").adr[0]] = 1
    return moment


@pytest.mark.parametrize(
    ("kicker", "speed", "paid"),
    [(0, 3, [6, 0, 0, 0]), (0, 9, [12, 0, 0, 0]), (0, -3, [-3, 0, 0, 0]), (2, -3, [0, 0, 6, 0]), (0, 0.1, [0] * 4)],
)
def test_a_shot_pays_its_maker_by_its_speed_and_aim(kicker, speed, paid):
    before, after = staged((-0.5, 0, 0.15)), staged((-0.5, 0, 0.15), (speed, 0, 0))
    np.testing.assert_allclose(unshared("on_goal", before, touched(after, kicker)), paid, atol=1e-4)


def test_neither_a_rebound_nor_a_rival_s_kick_is_one_s_own_shot():
    before, after = touched(staged((-0.5, 0, 0.15)), 0), staged((-0.5, 0, 0.15), (-3, 0, 0))
    np.testing.assert_array_equal(unshared("on_goal", before, after), 0)
    np.testing.assert_allclose(unshared("on_goal", before, touched(after, 2)), [0, 0, 6, 0], atol=1e-4)


def test_a_chase_pays_for_pace_toward_the_ball_and_nothing_for_a_dive():
    def paid(orientation):
        before, after = staged((1.5, 0, 0.15)), staged((1.5, 0, 0.15))
        bodies(before.world)[0, :2], bodies(after.world)[0, :7] = (-1, 0), (-0.9, 0, 0.9, *orientation)
        return unshared("chase", before, after)[0]

    assert paid((1, 0, 0, 0)) == pytest.approx(0.4 * 3 + 0.2 - 0.7, abs=1e-4)
    assert paid((0.866, 0, 0.5, 0)) == pytest.approx(0.2 - 0.7, abs=1e-4)


@pytest.mark.parametrize(("lead", "seconds_after"), [(0, 0), (-1, 10), (2, 120), (-2, 60)])
def test_a_goal_is_worth_what_it_adds_to_the_chance_of_winning(lead, seconds_after):
    def chance(lead, seconds):
        margin = skellam(*[3 * seconds / 140] * 2)
        return margin.sf(-lead) + margin.pmf(-lead) / 2

    score = {"lead": lead, "seconds_after": seconds_after}
    gain = chance(lead + 1, seconds_after + 10) - chance(lead, seconds_after + 20)
    paid = unshared("win_probability", staged(**score), staged((4.6, 0, 0.15), steps=300, **score))
    np.testing.assert_allclose(paid, [gain, gain, -gain, -gain], atol=1e-4)


def test_a_knock_down_is_shared_by_team_spirit():
    own = np.array([-1, 0, 0.5, 0.5])
    shared = 0.4 * own + 0.6 * np.array([-0.5, -0.5, 0.5, 0.5])
    np.testing.assert_allclose(step(staged(lying=[0])).reward_terms["knock_down"], shared, atol=1e-6)
    rivals = arena.make("soccer", engine="native", team_size=2, zero_sum=True)
    np.testing.assert_allclose(rivals.share(jnp.asarray(own, "f")), shared - [0.5, 0.5, -0.5, -0.5], atol=1e-6)


def test_whoever_starts_on_the_floor_is_out_already():
    task = compiled()[0]
    assert task.first_memory(KEY, task.players(staged(lying=[2]).world.physics)).out.tolist() == [0, 0, 1, 0]


def test_energy_is_the_servos_power():
    moving = staged()
    bodies(moving.world)[0, 7:] = compiled()[0].scene.stance
    bodies(moving.world)[0, 7:9] += (0.1, -1.0)  # 30 N·m, and the abdomen's limit of 200
    moving.world.physics.qvel[6:8] = (2, 3)
    np.testing.assert_allclose(unshared("energy", staged(), moving), [-0.66, 0, 0, 0], atol=1e-5)


def as_set(obs):
    """Each player's entities in an order of their own."""
    keys = np.asarray(obs["entities"]) @ np.linspace(1, 2, obs["entities"].shape[-1])
    return np.take_along_axis(np.asarray(obs["entities"]), np.argsort(keys)[..., None], axis=1)


def test_swapping_the_teams_swaps_what_they_see_and_earn():
    state, turned = staged(speed=(1, 2, 0), lead=1), staged((-0.3, -1.0, 0.15), (-1, -2, 0), lead=-1)
    qpos = bodies(state.world)[HALF_A_TURN]
    w, x, y, z = qpos[:, 3:7].T
    bodies(turned.world)[:] = np.column_stack([-qpos[:, :2], qpos[:, 2], -z, -y, x, w, qpos[:, 7:]])
    a, b = step(state), step(turned)
    np.testing.assert_allclose(a.obs["state"], b.obs["state"][HALF_A_TURN], atol=1e-3)
    np.testing.assert_allclose(as_set(a.obs), as_set(b.obs)[HALF_A_TURN], atol=1e-3)
    np.testing.assert_allclose(a.reward, b.reward[HALF_A_TURN], atol=1e-4)
    for name in ("chase", "on_goal"):
        np.testing.assert_allclose(unshared(name, state, a), unshared(name, turned, b)[HALF_A_TURN], atol=1e-3)
    assert a.obs["entities"][..., :5].sum(axis=1).tolist() == [[1, 1, 2, 1, 2]] * 4
    assert a.obs["mask"].tolist() == [[True] * 7 + [False] * 2] * 4


def test_the_declared_mirrors_are_symmetries():
    spaces, image = compiled()[0].spaces, staged((-0.5, -1.0, 0.15), (1, -2, 0))
    qpos = bodies(image.world)
    qpos[:, :7] *= (1, -1, 1, 1, -1, 1, -1)
    qpos[:, 7:] = spaces.action_mirror(jnp.asarray(qpos[:, 7:]))
    a, b = step(staged((-0.5, 1.0, 0.15), (1, 2, 0))), step(image)
    np.testing.assert_allclose(spaces.feature_mirror(a.obs["state"]), b.obs["state"], atol=1e-3)
    np.testing.assert_allclose(spaces.entity_mirror(a.obs["entities"]), b.obs["entities"], atol=1e-3)


def test_starts_are_fair_and_leave_everyone_room_on_the_smallest_pitch():
    task = arena.make("soccer", engine="native", team_size=3, line=3.5, width=5, start_spread=0.7)
    state = jax.jit(jax.vmap(task.reset))(jax.random.split(KEY, 2000))
    qpos = np.asarray(state.world.physics.qpos)
    xy, ball = qpos[:, :-7].reshape(-1, 6, 28)[..., :2], qpos[:, -7:-5]
    gaps = np.linalg.norm(xy[:, None] - xy[:, :, None], axis=-1) + 9 * np.eye(6)
    assert gaps.min() > 1.19
    assert np.linalg.norm(xy - ball[:, None], axis=-1).min() > 0.8
    assert (np.abs(ball) < (3.3, 2.3)).all()
    assert abs(ball[:, 0].mean()) < 0.1
    assert abs(xy[..., 0].mean()) < 0.1
    assert np.mean(ball[:, 0] == 0) == pytest.approx(0.4, abs=0.04)
    assert state.obs["entities"].shape[2:] == compiled()[1].obs["entities"].shape[1:]


def test_the_table_has_each_sensible_move_once():
    rows = dict(MOVES.rows)
    assert len(set(rows.values())) == len(rows) == 36
    assert not MOVES.values[0].any()
    assert rows["run turn_left kick"] == (1.5, 0, 1.5, 1, 0)
    assert not {"stand left", "run back", "stand kick", "walk back shove"} & set(rows)


def cover(**stage):
    task = compiled()[0]
    return Cover.of(task.observation_inputs(task.moment(jax.device_put(staged(**stage)))))


@pytest.mark.parametrize(
    ("stage", "covering"),
    [
        ({}, [False, True, False, True]),
        ({"lying": [0]}, [True, False, False, True]),
        ({"ball": (-2.5, -1.0, 0.15)}, [True, False, False, True]),
        ({"ball": (1.5, 0.5, 0.15)}, [False, True, False, True]),
        ({"ball": (1.5, 0.5, 0.15), "speed": (3, 3, 0)}, [False, True, True, False]),
    ],
)
def test_one_player_of_each_team_goes_for_the_ball(stage, covering):
    found = cover(**stage)
    assert found.is_covering.tolist() == covering
    assert not found.offset[~found.is_covering].any()


def test_a_covering_player_stands_between_the_ball_and_its_goal():
    ball = np.array([-0.5, -2.0])
    goal = np.array([-4.5, 0.0])
    place = ball + 2.2 * (goal - ball) / np.linalg.norm(goal - ball)
    offset = cover(ball=(*ball, 0.15), lying=[1]).offset
    np.testing.assert_allclose(np.add(PLACES[1], offset[1]), place, atol=1e-5)
    assert np.linalg.norm(offset[3]) == pytest.approx(1)


def test_covering_pays_most_at_the_wanted_velocity_and_the_other_player_chases():
    def rewards(share):
        before, after = staged(), staged()
        bodies(after.world)[:, :2] += share * 2 * cover().offset * compiled()[0].dt
        return unshared("chase_or_cover", before, after), unshared("chase", before, after)

    (away, _), (still, _), (right, chase) = map(rewards, (-1, 0, 1))
    np.testing.assert_allclose([away[3], still[3], right[3]], [-1.2, -0.4, 0.4], atol=1e-4)
    np.testing.assert_allclose(right[::2], chase[::2])


def test_lying_costs_and_standing_does_not():
    down = unshared("down", staged(), staged(lying=[2]))
    assert down[2] < -0.9
    np.testing.assert_allclose(np.delete(down, 2), 0, atol=0.03)


def test_cover_is_read_as_zero_with_a_warning_unless_the_task_shows_it():
    task, state, _ = compiled()
    names = ["cover.wanted", "height"]
    with pytest.warns(UserWarning, match=r"doesn't show cover\.wanted, so it is read as 0"):
        wanted, height = task.spaces.read(state.obs, names).T
    assert not wanted.any()
    assert height.min() > 0.5
    showing = task.showing(names)
    assert showing.spaces.read(jax.jit(showing.reset)(KEY).obs, names)[:, 0].sum() == 2


def test_footwork_gives_the_balls_offset_from_the_toes_that_mujoco_computes():
    task = compiled()[0]
    state = staged(ball=(-0.6, 0.6, 0.15))
    bodies(state.world)[0, 3:7] = 1, 0, 0, 0
    bodies(state.world)[0, 7:] += np.random.default_rng(0).uniform(-0.4, 0.4, 21)
    found = footwork.features(task.observation_inputs(task.moment(jax.device_put(state))))
    values = {next(iter(feature.signs)).removesuffix(".x"): feature.values for feature in found}
    data = mujoco.MjData(task.scene.model)
    data.qpos = state.world.physics.qpos
    mujoco.mj_kinematics(task.scene.model, data)
    for name in ("left_foot", "right_foot"):
        foot = data.body(f"0/{name}")
        toe = foot.xpos + foot.xmat.reshape(3, 3)[:, 0] * 0.72 * 0.19
        wanted = np.tanh((data.qpos[BALL] - toe) / [0.6, 0.2, 0.2])
        np.testing.assert_allclose(values[f"footwork.{name}.offset"][0], wanted, atol=1e-4)
    assert not any(rows[1:].any() for rows in values.values())  # The other players are out of reach.


def test_a_privileged_critic_observes_neither_cover_nor_footwork():
    critic = arena.make("soccer", engine="native", observations={"critic": "privileged"}).spaces.critic
    assert {"randomised", "last_action"} <= (groups := {name.split(".")[1] for name in critic})
    assert not {"cover", "footwork"} & groups


def test_beside_a_robot_only_the_humanoid_has_footwork():
    rival = {"mjcf": selfplay.shipped_config("robot").task.robot.mjcf}
    settings = {"starts": ["kick_off"], "start_spread": 0, "observations": {"actor": "role,footwork"}}
    task = arena.make("soccer", engine="native", rival=rival, **settings)
    humanoid, robot = jax.jit(task.reset)(KEY).obs["state"][:, 2:]
    assert humanoid.any()
    assert not robot.any()
