import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena.mdp.body_states import body_states
from arena.tasks.games.kicking import KickAndDefend
from arena.tasks.games.sumo import Sumo
from arena.tasks.locomotion.stand import Stand
from tests.arena.engines.simd.test_engine import BIPED

EVERY_JOINT = """
<mujoco><default><geom size="0.1"/></default><worldbody>
  <body name="post" pos="1 0 1" euler="0 20 0"><geom/><body pos="0 0.3 0"><joint axis="1 1 0"/><geom/></body></body>
  <body pos="0 0 1" euler="10 0 0"><freejoint/><geom/>
    <body pos="0.3 0 0" euler="0 30 40"><geom/>
      <joint type="slide" axis="0 1 1" ref="0.2"/><joint pos="0.1 0 0.2" ref="20"/><joint axis="1 0 0" pos="0 0.1 0"/>
      <body pos="0 0.2 0" euler="50 0 0"><geom/>
        <body pos="0 0 0.4"><joint type="ball" pos="0.1 0.1 0"/><geom/></body>
      </body>
    </body>
  </body>
</worldbody></mujoco>
"""


def mujoco_s_states(model, qpos, qvel):
    data = mujoco.MjData(model)
    data.qpos, data.qvel = qpos, qvel
    mujoco.mj_forward(model, data)
    velocities = np.zeros((model.nbody, 6))
    for body, row in enumerate(velocities):
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body, row, 0)
    return arena.BodyState(data.xpos, data.xquat, velocities[:, 3:], velocities[:, :3])


def make(base, sensors, engine="native", **settings):
    task_class = type("Sensing", (base,), {"contact_sensors": sensors})
    return task_class(base.Settings.parse(settings), engine)


def test_bodies_have_the_poses_and_velocities_that_mujoco_gives_them():
    model = mujoco.MjModel.from_xml_string(EVERY_JOINT)
    qpos, qvel = (np.random.default_rng(0).normal(size=size).astype(np.float32) for size in (model.nq, model.nv))
    found = jax.jit(lambda *state: body_states(model, np.arange(model.nbody), *state))(qpos, qvel)
    for ours, theirs in zip(found, mujoco_s_states(model, qpos, qvel), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_each_player_reads_its_own_bodies_and_joints_and_the_shared_ball():
    task = arena.make("kick_and_defend", "native")
    model = task.scene.model

    def read(key):
        now = task.moment(task.reset(key))
        states = task.body_state(now, "head"), task.body_state(now, ["left_hand", "ball"])
        return now.world.physics.qpos, states, task.joint_state(now, "left_knee")

    qpos, (head, pair), knee = jax.jit(read)(jax.random.key(0))
    places = mujoco_s_states(model, qpos, 0).position
    for player in range(2):
        ids = [model.body(name).id for name in (f"{player}/head", f"{player}/left_hand", "ball")]
        np.testing.assert_allclose([head.position[player], *pair.position[player]], places[ids], atol=1e-5)
        assert knee.angle[player] == qpos[model.joint(f"{player}/left_knee").qposadr[0]]
    assert (pair.orientation.shape, knee.speed.shape) == ((2, 2, 4), (2,))


def test_a_body_s_centre_moves_as_mujoco_s_centre_of_mass_does():
    task = arena.make("stand", "native")
    model = task.scene.model
    data = mujoco.MjData(model)
    data.qpos[7:], data.qvel = (np.random.default_rng(0).normal(size=size) for size in (model.nq - 7, model.nv))
    mujoco.mj_forward(model, data)
    head, motion = model.body("0/head").id, np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, head, motion, 0)

    def read(qpos, qvel):
        state = task.reset(jax.random.key(0))
        state = task.set_physics(state, task.get_physics(state).replace(qpos=qpos, qvel=qvel))
        return task.body_state(task.moment(state), "head", centre=True)

    centre = jax.jit(read)(data.qpos, data.qvel)
    np.testing.assert_allclose([centre.position[0], centre.velocity[0]], [data.xipos[head], motion[3:]], atol=1e-5)


@pytest.mark.parametrize("engine", ["native", "simd"])
def test_the_floor_pushes_a_robot_s_feet_up_with_the_force_that_changes_its_momentum(engine):
    feet = ("left_foot", "right_foot")
    sensors = {"feet": arena.ContactSensor(feet, "floor"), "trunk": arena.ContactSensor("trunk", "floor")}
    task = make(Stand, sensors, engine, robot=BIPED, pose_noise=0)
    model = task.scene.model

    def step(state, _):
        state = task.step(state, jnp.zeros((1, task.action_size)))
        return state, [task.contact(task.moment(state), name) for name in sensors]

    last, (feet, trunk) = jax.jit(lambda key: jax.lax.scan(step, task.reset(key), length=6))(jax.random.key(0))
    data = mujoco.MjData(model)
    data.qpos, data.qvel = last.world.physics.qpos, last.world.physics.qvel
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    expected = model.body_subtreemass[1] * (9.81 + data.subtree_linvel[1, 2] / (6 * task.dt))
    assert float(feet.vector[:, 0, 2].mean()) == pytest.approx(expected, rel=0.02)
    assert float(feet.force.mean()) == pytest.approx(expected, rel=0.1)
    assert feet.touching[-1].all()
    assert not trunk.touching.any()


def test_a_fist_on_the_opponent_is_felt_equally_by_both_and_by_no_other_sensor():
    hands, trunk = ("left_hand", "right_hand"), ("head", "torso")
    sensors = {
        "punch": arena.ContactSensor(hands, [f"opponent/{body}" for body in trunk]),
        "punched": arena.ContactSensor(trunk, [f"opponent/{hand}" for hand in hands]),
        "kick": arena.ContactSensor("left_foot"),
    }
    task = make(Sumo, sensors, pose_noise=0)

    def play(key):
        # The first player lunges from behind the second, with its right hand in line with the second's back.
        physics = task.stand_at(key, jnp.array([[-0.75, 0.25], [0.0, 0.0]]), jnp.zeros(2))
        state = task.reset(key)
        state = state.replace(world=state.world.replace(physics=physics.replace(qvel=physics.qvel.at[0].set(1.5))))
        reach = jnp.array([[-0.5 * name.endswith("shoulder_y") for name in task.spaces.actions], [0.0] * 21])

        def step(state, _):
            state = task.step(state, reach)
            return state, [task.contact(task.moment(state), name) for name in sensors]

        return jax.lax.scan(step, state, length=8)[1]

    punch, punched, kick = jax.jit(play)(jax.random.key(0))
    assert punch.force[:, 0].max() > 20
    assert punch.vector[:, 0, 0].sum() < 0
    np.testing.assert_allclose(punch.vector[:, 0], -punched.vector[:, 1], atol=1e-3)
    assert not (punch.touching[:, 1] | punched.touching[:, 0] | kick.touching[:, 1]).any()


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        (arena.ContactSensor("left_hnd"), "contact sensor 'hit'.*Did you mean 'left_hand'"),
        (arena.ContactSensor("hand"), "Did you mean 'left_hand'"),
        (arena.ContactSensor(against="opponent/hed"), "Did you mean 'head'"),
        (arena.ContactSensor(against="bal"), "Did you mean 'ball'"),
        (arena.ContactSensor(against=()), "nothing to touch"),
        (arena.ContactSensor(against="mate"), "nothing to touch"),
        (("left_hand", "floor"), "must be an arena.ContactSensor"),
    ],
)
def test_a_sensor_that_could_never_feel_anything_is_refused(sensor, message):
    with pytest.raises(arena.DohyoError, match=message):
        make(KickAndDefend, {"hit": sensor})


@pytest.mark.parametrize(
    ("accessor", "name", "message"),
    [
        ("body_state", ["head", "hed"], "Unknown body 'hed'. Did you mean 'head'"),
        ("body_state", [], "empty"),
        ("joint_state", "left_kne", "Did you mean 'left_knee'"),
        ("contact", "hit", "Declare it"),
    ],
)
def test_an_unknown_name_is_explained(accessor, name, message):
    task = arena.make("stand", "native")
    with pytest.raises(arena.DohyoError, match=message):
        jax.eval_shape(lambda key: getattr(task, accessor)(task.first_moment(key), name), jax.random.key(0))


def test_players_can_be_placed_with_plain_lists_and_a_batch_is_no_moment():
    task = arena.make("stand", "native")
    np.testing.assert_array_equal(
        jax.jit(lambda key: task.stand_at(key, [[3, 4]], [0]))(jax.random.key(0)).qpos[:2], [3, 4]
    )
    with pytest.raises(arena.DohyoError, match="one world"):
        task.moment(jax.eval_shape(jax.vmap(task.reset), jax.random.split(jax.random.key(0), 2)))
