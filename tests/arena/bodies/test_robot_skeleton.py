import jax
import mujoco
import numpy as np
import pytest

from arena.bodies.robot_skeleton import of_robot
from arena.bodies.robots import RobotSettings
from tests.robots import HUMANOID, menagerie, stool

ROBOTS = {"g1": lambda _: menagerie("g1"), "humanoid": lambda _: HUMANOID, "stool": stool}


@pytest.mark.parametrize("name", ROBOTS)
def test_the_kinematics_are_mujocos(tmp_path, name):
    robot = RobotSettings.parse(ROBOTS[name](tmp_path)).robot_model()
    skeleton, model = of_robot(robot), robot.model
    qpos = np.random.default_rng(0).normal(size=(1, 7 + len(robot.joints))).astype(np.float32)
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7])
    qvel = qpos[:, :0:-1]
    data = mujoco.MjData(model)
    data.qpos, data.qvel = (each[0] for each in skeleton.to_model(qpos, qvel))
    mujoco.mj_forward(model, data)
    np.testing.assert_allclose(skeleton.from_model(data.qpos[None]), qpos)
    pose = skeleton.pose(qpos)
    np.testing.assert_allclose(pose.positions[0], data.xpos[1:], atol=1e-5)
    np.testing.assert_allclose(np.abs(np.sum(pose.orientations[0] * data.xquat[1:], axis=1)), 1, atol=1e-5)
    assert skeleton.clearance(pose).min() == pytest.approx(-robot.depths(data, robot.solids).max(), abs=1e-4)
    expected = np.zeros((model.nbody - 1, 6))
    for body, row in enumerate(expected, start=1):
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body, row, 0)
    np.testing.assert_allclose(
        np.hstack([each[0] for each in skeleton.velocities(qpos, qvel)[::-1]]), expected, atol=1e-4
    )
    traced = jax.eval_shape(lambda qpos: skeleton.clearance(skeleton.pose(qpos)), qpos)
    assert (traced.shape, traced.dtype) == ((1, model.nbody - 1), np.float32)


def test_limbs_are_found_whether_the_root_is_the_trunk_or_the_pelvis():
    def ends(*model):
        skeleton = of_robot(RobotSettings.parse(menagerie(*model)).robot_model())
        legs, arms, neck = skeleton.anatomy
        return [
            skeleton.joints[j].name for chain in (legs["left"], arms["right"], neck) for j in chain[:1] + chain[-1:]
        ]

    assert ends("t1") == [
        *("Left_Hip_Pitch", "Left_Ankle_Roll", "Right_Shoulder_Pitch", "Right_Elbow_Yaw", "AAHead_yaw", "Head_pitch")
    ]
    assert ends("h1") == ["left_hip_yaw", "left_ankle", "right_shoulder_pitch", "right_elbow"]
