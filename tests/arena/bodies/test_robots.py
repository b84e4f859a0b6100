import functools
import shutil

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.robots import RobotSettings
from arena.utils import frames
from tests.robots import HUMANOID, stool

KEY = jax.random.key(0)


def robot_model(settings):
    return RobotSettings.parse(settings).robot_model()


def play(task, actions, start=None):
    def run(state):
        return jax.lax.scan(lambda state, action: (task.step(state, action),) * 2, state, actions)[1]

    return jax.jit(run)(start or jax.jit(task.reset)(KEY))


def test_a_robot_keeps_its_shape_mass_and_strength_and_loses_its_surroundings(tmp_path):
    ours = robot_model(settings := stool(tmp_path))
    theirs = mujoco.MjData(original := mujoco.MjModel.from_xml_path(settings["mjcf"]))
    mujoco.mj_kinematics(original, theirs)
    assert ours.model.body_mass.sum() == pytest.approx(original.body("trunk").subtreemass[0], rel=1e-5)
    np.testing.assert_allclose(ours.model.body("trunk").inertia, original.body("trunk").inertia, rtol=1e-4)
    for name in ("shell", "sole_L"):
        place = theirs.geom(name).xpos - theirs.body("trunk").xpos
        np.testing.assert_allclose(ours.posed(ours.rest).geom(name).xpos, place, atol=1e-5)
    assert (ours.model.nq, ours.model.nsensor, ours.height) == (17, 0, pytest.approx(0.33))
    assert [(joint.name, joint.gain, joint.torque_limit) for joint in ours.joints] == [("L", 20, 8), ("R", 20, 8)]


def test_a_stance_comes_from_a_keyframe_whose_root_is_upright_however_it_is_turned(tmp_path):
    rest = "0.3 1 0 0 0 -0.3 1 0 0 0"
    key = f'<keyframe><key name="home" qpos="2 0 0 1 0 0 0  0 0 1 0.707107 0 0 0.707107 {rest}"/></keyframe><sensor>'
    turned = robot_model(stool(tmp_path, ("<sensor>", key)))
    assert [joint.stance for joint in turned.joints] == [0.3, -0.3]
    np.testing.assert_allclose(turned.posed(turned.rest).body("leg_L").xpos, [-0.15, 0, 0], atol=1e-5)


MOTOR, INCLUDE = '<motor joint="L" gear="8"/>', '<include file="parts/legs.xml"/>'
SPELLINGS = {
    "frames": [(INCLUDE, f'<frame pos="0.05 0 -0.1" euler="0 0 20">{INCLUDE}</frame>')],
    "turned": [(INCLUDE, f'<frame pos="0.05 0 0">{INCLUDE}</frame>'), ('euler="0 0 0"', 'euler="0 0 90"')],
    "default scale": [(' scale="0.3 0.2 0.1"', ""), ("<default>", '<default><mesh scale="0.3 0.2 0.1"/>')],
    "a rig": [("<sensor>", '<equality><weld body1="trunk"/></equality><sensor>')],
    "a door": [
        ("</worldbody>", '<body><joint name="door"/><geom size="0.1"/></body></worldbody>'),
        ("<actuator>", '<actuator><muscle joint="door" lengthrange="0 1" ctrlrange="0 1"/>'),
    ],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_parts_stay_where_the_file_puts_them_however_it_says_so(tmp_path, name):
    settings = stool(tmp_path, *SPELLINGS[name])
    theirs = mujoco.MjData(original := mujoco.MjModel.from_xml_path(settings["mjcf"]))
    mujoco.mj_kinematics(original, theirs)
    ours = robot_model(settings | {"mjcf": shutil.move(settings["mjcf"], tmp_path / "Stool.XML")})
    for geom in ("shell", "sole_L", "sole_R"):
        place = theirs.geom(geom).xpos - theirs.body("trunk").xpos
        np.testing.assert_allclose(ours.posed(ours.rest).geom(geom).xpos, place, atol=1e-5)
    assert ours.model.neq == 0


def test_a_joints_motors_add_up_with_their_rotors_and_a_damped_tendon_stays_stable(tmp_path):
    tendon = '<tendon><fixed damping="50"><joint joint="L" coef="1"/></fixed></tendon><sensor>'
    edits = (MOTOR, MOTOR + '<motor joint="L" gear="10" armature="0.001"/>'), ("<sensor>", tendon), ("sole_L", "floor")
    task = arena.make("stand", robot=stool(tmp_path, *edits) | {"feet": "floor,sole_R", "control": "torque"})
    assert task.joint_layout.joints[0].torque_limit == 18
    assert task.scene.model.joint("0/L").armature[0] == pytest.approx(0.1 + 50 / 150)
    data = mujoco.MjData(task.scene.model)
    data.qpos[2], data.qvel[6] = 5, 3
    mujoco.mj_step(task.scene.model, data, 50)
    assert abs(data.qvel[6]) < 0.1


def test_symmetry_is_found_from_the_shape_and_only_where_it_holds(tmp_path):
    assert [(joint.twin, joint.mirror_sign) for joint in robot_model(stool(tmp_path)).joints] == [("R", -1), ("L", -1)]
    assert not robot_model(stool(tmp_path, ('gear="8"', 'gear="12"'))).is_symmetric
    assert arena.make("stand", robot=stool(tmp_path, ("0 0.15 0", "0.1 0.15 0"))).spaces.action_mirror is None


def test_mirrored_actions_give_mujocos_humanoid_mirrored_observations():
    task = arena.make("stand", engine="native", robot=HUMANOID, pose_noise=0)
    actions = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 1, task.action_size)).astype(np.float32)
    both = jnp.stack([actions, task.spaces.action_mirror(actions)])
    one, other = jax.vmap(functools.partial(play, task))(both).obs["state"]
    np.testing.assert_allclose(task.spaces.feature_mirror(one), other, atol=0.02)
    assert np.abs(one - other).max() > 0.2


def test_a_robot_whose_file_lets_only_its_feet_collide_can_still_fall():
    humanoid = robot_model(HUMANOID)
    assert len(humanoid.solids) == humanoid.model.ngeom - 1


def test_under_torque_control_an_action_is_a_share_of_the_limit(tmp_path):
    task = arena.make("stand", engine="native", robot=stool(tmp_path) | {"control": "torque"})
    data = mujoco.MjData(task.scene.model)
    data.qpos[7], data.ctrl = 0.3, task.servo_targets(None, jnp.array([[0.5, -1.0]]))[0]
    mujoco.mj_forward(task.scene.model, data)
    assert data.actuator_force.tolist() == [4, -8]


@pytest.mark.parametrize("engine", ["native", "mjx", "warp"])
def test_a_robot_stands_on_its_feet_and_has_fallen_once_its_mesh_is_down(tmp_path, engine):
    task = arena.make("stand", engine=engine, max_worlds=2, robot=stool(tmp_path), pose_noise=0)
    start = jax.jit(jax.vmap(task.reset))(jax.random.split(KEY))
    qpos = start.world.physics.qpos.at[1, 2:7].set(jnp.array([0.11, 0, 1, 0, 0]))
    start = start.replace(world=start.world.replace(physics=start.world.physics.replace(qpos=qpos)))
    states = jax.vmap(lambda state: play(task, jnp.zeros((10, 1, 2)), state))(start)
    assert states.terminated[:, -1].tolist() == [False, True]
    assert not states.broken.any()
    down = [task.spaces.features.index(f"down.sole_{side}") for side in "LR"]
    assert states.obs["state"][:, -1, 0, down].tolist() == [[1, 1], [0, 0]]


def test_each_side_of_a_game_moves_its_own_body_and_has_a_role(tmp_path):
    task = arena.make("sumo", engine="native", robot=stool(tmp_path), rival={"mjcf": "built-in"}, pose_noise=0)
    assert (task.roles, task.action_size) == (("red", "blue"), 2 + len(arena.BODIES["quick"].axes))
    action = np.zeros((3, 2, task.action_size), np.float32)
    action[:, :, [task.spaces.actions.index(name) for name in ("L", "left_elbow")]] = 0.6
    seen = dict(zip(task.spaces.features, np.asarray(play(task, action).obs["state"][-1]).T, strict=True))
    assert seen["angle.L"][0] > 0.1 < seen["angle.left_elbow"][1]
    assert seen["angle.L"][1] == 0 == seen["angle.left_elbow"][0]
    assert seen["opponent.angle.L"].tolist() == seen["angle.L"][::-1].tolist()
    assert (seen["role.red"].tolist(), seen["down.sole_R"][1], seen["down.left_foot"].tolist()) == ([1, 0], 0, [0, 1])


def test_wide_robots_start_apart_and_a_ring_must_hold_them(tmp_path):
    wide = stool(tmp_path, ("-0.15 0 0 0.15 0 0", "-1 0 0 1 0 0"))
    task = arena.make("sumo", engine="native", robot=wide)
    xy = task.players(jax.jit(task.reset)(KEY).world.physics).xy
    assert frames.length(xy[0] - xy[1]) > 2.06
    with pytest.raises(arena.DohyoError, match="don't fit in the ring"):
        arena.make("sumo", robot=wide, ring_radius=1.0)


def test_settings_carry_the_robot_until_they_name_another_file(tmp_path):
    stored = RobotSettings.parse(stool(tmp_path / "a")).to_dict()
    shutil.rmtree(tmp_path / "a")
    assert "<mesh" in robot_model(stored).spec.to_xml()
    assert robot_model(stored | stool(tmp_path / "b", ('gear="8"', 'gear="9"'))).joints[0].torque_limit == 9


TENDON = '<tendon><fixed name="t"><joint joint="L" coef="1"/></fixed></tendon><actuator><motor name="pull" tendon="t"/>'
ACTUATORS = '<motor joint="L" gear="8"/><position joint="R" kp="20" kv="0.8" forcerange="-8 8"/>'


@pytest.mark.parametrize(
    ("edit", "settings", "message"),
    [
        (("      <freejoint/>", ""), {}, "'trunk' has no free joint. These have one: crate"),
        ((ACTUATORS, ""), {}, "No <actuator> moves a joint of 'trunk'"),
        (("<actuator>", TENDON), {}, "The actuator 'pull' is not a motor or servo"),
        (('file="shell.obj"', 'name="shell" file="gone.obj"'), {}, "gone.obj"),
        (("</worldbody>", ""), {}, "MuJoCo can't read .*stool.xml"),
        (("", ""), {"root": "trunc"}, "Did you mean 'trunk'"),
        (("<freejoint/>", ""), {"root": ""}, "No body has a free joint"),
        (("-0.15 -0.1 0", "-0.15 -0.1 -0.6"), {"feet": ""}, "its feet can't be found"),
        (("", ""), {"feet": "sole_L,sole_r"}, "Did you mean 'sole_R'"),
        (("", ""), {"feet": "leg_L,sole_L"}, "'sole_L' is in two feet"),
        (("", ""), {"feet": "shell"}, "would stand on the geom 'sole_L'"),
        (("", ""), {"stance": "crouch"}, "Unknown keyframe 'crouch'"),
        (("", ""), {"angles": {"L": 30}}, "outside of -0.785 to 0.785 radians"),
        (("", ""), {"mjcf": "nowhere.xml"}, "no MJCF file at"),
        (("", ""), {"mjcf": "package://nothing/a.xml"}, "'nothing', which isn't installed"),
        (("", ""), {"mjcf": ""}, "mjcf names no file"),
    ],
)
def test_a_robot_that_cannot_be_used_is_refused_with_the_element_named(tmp_path, edit, settings, message):
    with pytest.raises(arena.DohyoError, match=message):
        arena.make("walk", robot=stool(tmp_path, edit) | settings)
