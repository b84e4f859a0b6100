"""Menagerie's real robots, with their presets and with fitted capsules."""

import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.body import HumanoidSpec
from arena.bodies.joint_layout import JointLayout
from arena.bodies.robots import RobotSettings
from arena.engines.simd.support import find_unsupported
from arena.scene.scene import PhysicsSettings, Scene
from arena.utils import archives
from tests.robots import biped, menagerie

AT_50_HZ = PhysicsSettings(control_rate=50, substeps=4)


def at_rest(settings, physics=AT_50_HZ):
    scene = Scene(JointLayout([0], HumanoidSpec(), settings), physics)
    robot = settings.robot_model()
    data = mujoco.MjData(scene.model)
    data.qpos = np.r_[0, 0, robot.height, 1, 0, 0, 0, robot.rest]
    data.ctrl = scene.stance
    return scene, data


@pytest.fixture(scope="module")
def g1():
    return RobotSettings.parse(menagerie("g1"))


def test_the_g1_has_beyondmimics_servos_and_pose(g1):
    robot = g1.robot_model()
    joints = {joint.name: joint for joint in robot.joints}
    expected = {
        "left_hip_pitch_joint": (40.179, 2.5579, 88, 0.54755, -0.312, 0.010178),
        "right_knee_joint": (99.098, 6.3088, 139, 0.35066, 0.669, 0.025102),
        "waist_pitch_joint": (28.501, 1.8144, 50, 0.43858, 0, 0.007219),
        "right_shoulder_roll_joint": (14.251, 0.9072, 25, 0.43858, -0.2, 0.003610),
        "left_wrist_yaw_joint": (16.778, 1.0681, 5, 0.07450, 0, 0.00425),
    }
    for name, figures in expected.items():
        own = joints[name]
        ours = (
            own.gain,
            own.damping,
            own.torque_limit,
            own.action_scale,
            own.stance,
            *robot.model.joint(name).armature,
        )
        assert ours == pytest.approx(figures, rel=1e-4), name
    assert robot.angle_columns.tolist() == list(range(7, 36))
    names = robot.body_names
    assert (names.anchor, len(names.tracked), names.tracked[0]) == ("torso_link", 14, "pelvis")
    assert names.hands == ("left_wrist_yaw_link", "right_wrist_yaw_link")


def test_the_torque_limit_caps_a_presets_damping_too(g1):
    scene, data = at_rest(g1)
    data.joint("0/left_wrist_yaw_joint").qvel = 2
    data.joint("0/right_wrist_yaw_joint").qvel = 20
    mujoco.mj_forward(scene.model, data)
    torques = data.qfrc_actuator + data.qfrc_passive
    assert torques[[27, 34]] == pytest.approx([-2 * 1.0681, -5], rel=1e-4)


def test_settings_change_what_a_preset_gives(g1):
    changes = {"action_scale": 2, "angles": {"left_knee_joint": 1.0}, "self_collision": False}
    robot = RobotSettings.parse(g1.to_dict() | changes).robot_model()
    assert (robot.joints[3].stance, robot.joints[3].action_scale) == pytest.approx((1.0, 0.70132), rel=1e-4)
    assert (robot.model.npair, g1.robot_model().model.npair) == (0, 43)


def test_the_g1_is_stored_small_and_is_still_drawn(g1):
    model = g1.robot_model().model
    assert len(archives.encode({"kind": "policy", "format": 1, "robot": g1.to_dict()}, {})) < 350_000
    assert (model.geom_group[model.geom_type == mujoco.mjtGeom.mjGEOM_MESH] == 2).sum() == 35
    assert 10_000 < model.nmeshface < 30_000


@pytest.mark.parametrize(
    ("name", "file", "joints", "height"),
    [
        ("g1", None, 29, 0.757),
        ("g1", "scene_mjx.xml", 29, 0.757),
        ("g1", "g1.xml", 29, 0.757),
        ("h1", None, 19, 0.981),
        ("t1", None, 23, 0.666),
        ("op3", None, 20, 0.279),
    ],
)
def test_a_real_robot_is_symmetric_stands_on_its_feet_and_fits_simd(name, file, joints, height):
    settings = RobotSettings.parse(menagerie(name, file) | {"capsules": True})
    robot = settings.robot_model()
    assert (len(robot.joints), robot.is_symmetric, robot.height) == (joints, True, pytest.approx(height, abs=1e-3))
    scene, data = at_rest(settings)
    assert find_unsupported(scene.model) is None
    mujoco.mj_step(scene.model, data, 40)
    on_feet = [data.sensor(f"0/{foot.sensor}").data[0] for foot in robot.feet]
    assert (len(on_feet), sum(on_feet)) == (2, data.ncon)
    assert 3 <= min(on_feet) <= (scene.contact_slots(8) - 4) / 2
    data.qpos[2] += 10
    data.qvel[6:] = np.random.default_rng(0).uniform(-2, 2, joints)
    scene.model.opt.timestep = 1 / 150
    mujoco.mj_step(scene.model, data, 150)
    assert np.abs(data.qvel[6:]).max() < 0.5


def test_a_preset_refuses_a_time_step_at_which_it_is_unstable(g1):
    with pytest.raises(arena.DohyoError, match="at least 150 physics steps a second, and this task has 100"):
        at_rest(g1, PhysicsSettings(control_rate=50, substeps=2))


def test_a_preset_needs_its_own_robot(tmp_path):
    with pytest.raises(arena.DohyoError, match=r"unitree_g1/g1_mjx\.xml of MuJoCo Menagerie"):
        RobotSettings.parse({"preset": "g1"})
    with pytest.raises(arena.DohyoError, match="so the preset h1 doesn't fit it"):
        RobotSettings.parse(biped(tmp_path) | {"preset": "h1"}).robot_model()


@pytest.mark.parametrize(("name", "rate"), [("deepmimic", 150), ("amp", 150), ("ase", 150), ("track", 200)])
def test_tasks_that_imitate_run_at_a_rate_that_suits_a_preset(name, rate):
    physics = arena.tasks.task_settings({"name": name, "robot": menagerie("t1")}).physics
    assert physics.control_rate * physics.substeps == rate
    assert arena.tasks.task_settings({"name": name}).physics.substeps == 4
