import numpy as np
import pytest

from arena import DohyoError
from arena.bodies.body import Lengths
from arena.bodies.robots import RobotSettings
from arena.motion import edits, keyframes, quality, robot_retarget
from arena.motion.clip import JOINTS
from arena.motion.generated import wave
from arena.motion.sources import load
from tests.arena.motion.performers import as_bvh, stroll
from tests.robots import biped, menagerie


@pytest.mark.parametrize(("name", "knee"), [("g1", "left_knee_joint"), ("h1", "left_knee"), ("t1", "Left_Knee_Pitch")])
def test_a_walk_is_retargeted_to_a_real_robot(tmp_path, name, knee):
    (tmp_path / "a.bvh").write_text(as_bvh(stroll(), t_pose=1))
    [(clip, figures)] = load(str(tmp_path / "a.bvh"), Lengths(), robot=RobotSettings.parse(menagerie(name)))
    assert figures["limb_degrees"] < 6
    assert figures["foot_slide"] < 0.05
    assert figures["joint_speed"] < 8
    assert -1e-6 < edits.lowest(clip).min() < edits.lowest(clip).max() < 0.015
    assert 0.1 < clip.qpos[:, clip.columns([knee])[7]].min() < 1 < clip.qpos[:, clip.columns([knee])[7]].max()
    np.testing.assert_array_equal(edits.within_limits(clip).qpos, clip.qpos)
    skeleton = clip.skeleton
    at = dict(zip(skeleton.KEY_PARTS, skeleton.at_key_parts(skeleton.pose(clip.qpos).from_root)[0], strict=True))
    assert at["left_hand"][2] > at["right_hand"][2] + 0.05
    assert at["right_foot"][0] > at["left_foot"][0] + 0.1


def test_a_sliding_foot_is_planted(tmp_path):
    skating = stroll()
    skating.qpos[:, 0] *= 1.2
    clip, _ = robot_retarget.retarget("a", keyframes.of_clip(skating), RobotSettings.parse(biped(tmp_path)))
    assert quality.measure(clip)["foot_slide"] < 0.05 < 0.15 < quality.measure(skating)["foot_slide"]


def test_an_arm_that_goes_up_at_the_side_and_down_in_front_does_not_stay_wound_up():
    clip = wave(Lengths())
    qpos = np.tile(clip.qpos[0], (120, 1))
    times = [0, 40, 41, 80, 119]
    curves = {"x": [0.2, np.pi, 0, 0.2, 0.2], "y": [0, 0, -np.pi, 0, 0], "z": [0, 0, np.pi, 0, 0]}
    for axis, angles in curves.items():
        qpos[:, 7 + JOINTS.index(f"left_shoulder_{axis}")] = np.interp(np.arange(120), times, angles)
    robot = RobotSettings.parse(menagerie("g1"))
    fitted, _ = robot_retarget.retarget("a", keyframes.of_clip(clip.moving(qpos)), robot)
    np.testing.assert_allclose(fitted.qpos[-1], fitted.qpos[0], atol=0.1)
    assert quality.measure(fitted)["joint_speed"] < 20.01


def test_a_robot_without_two_legs_is_refused(tmp_path):
    with pytest.raises(DohyoError, match="two legs"):
        load("generated:walk", Lengths(), robot=RobotSettings.parse(biped(tmp_path) | {"feet": "trunk"}))
