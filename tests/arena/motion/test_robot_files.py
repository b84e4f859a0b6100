import json
import pickle
import re
from pathlib import Path

import mujoco
import numpy as np
import pytest

from arena import DohyoError
from arena.bodies.body import Lengths
from arena.bodies.robots import RobotSettings
from arena.motion import clip as clip_files
from arena.motion.sources import load
from selfplay.evaluation.replay import Replay
from tests.helpers import ROOT
from tests.robots import HUMANOID

DATA = ROOT / "tests" / "data"
CSV = (DATA / "biped_motion.csv").read_text()
ROWS = np.loadtxt(DATA / "biped_motion.csv", delimiter=",")
QPOS = ROWS[:, np.r_[:3, 6, 3:6, 7:16]]
STILL = np.tile(np.r_[ROWS[0, :3], 0.002, 0.004, 0.001, 1, ROWS[0, 7:]], (9, 1))
NUMBERED = "".join(f"{frame},{line}\n" for frame, line in enumerate(CSV.splitlines()))
BREADTH_FIRST = [0, 1, 5, 2, 6, 3, 7, 4, 8]
BIPED = RobotSettings(mjcf=str(DATA / "biped.xml"))
NAMES = [joint.name for joint in BIPED.robot_model().joints]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, robot=BIPED, **options):
    return load(str(name), Lengths(), options, robot)[0]


def as_csv(rows):
    np.savetxt("a.csv", rows, delimiter=",")
    return "a.csv"


def as_npz(order, **more):
    model = mujoco.MjModel.from_xml_path(BIPED.mjcf)
    data = mujoco.MjData(model)
    bodies = []
    for data.qpos in QPOS:
        mujoco.mj_kinematics(model, data)
        bodies.append(np.hstack([data.xpos, data.xquat])[np.r_[1, 2 + np.array(order)]])
    positions, turns = np.split(np.array(bodies), [3], axis=-1)
    np.savez("a.npz", fps=[50], joint_pos=QPOS[:, 7:][:, order], body_pos_w=positions, body_quat_w=turns, **more)
    return "a.npz"


@pytest.mark.parametrize("name", ["biped_motion.csv", "robot_motion.pkl"])
def test_unitrees_csv_and_gmrs_pickle_are_read(name):
    clip, figures = read(DATA / name)
    assert (clip.seconds, figures["quaternion"], figures["joint_order"]) == (2.0, "xyzw", "depth-first")
    np.testing.assert_allclose(clip.qpos, QPOS, atol=1e-5)
    assert clip.qpos[:, clip.columns(["left_knee", "right_knee"])[7:]].max(axis=0) == pytest.approx([0.9, 0.7], 0.01)


@pytest.mark.parametrize("quaternion", ["xyzw", "wxyz"])
@pytest.mark.parametrize("yaw", [0, 0.4, np.pi / 2, np.pi])
def test_the_quaternions_order_is_worked_out_at_any_heading(quaternion, yaw):
    w, z = np.cos(yaw / 2), np.sin(yaw / 2)
    rows = ROWS.copy()
    rows[:, :2] = ROWS[:, :1] * (np.cos(yaw), np.sin(yaw))
    rows[:, 3:7] = (0, 0, z, w) if quaternion == "xyzw" else (w, 0, 0, z)
    clip, figures = read(as_csv(rows))
    assert figures["quaternion"] == quaternion
    np.testing.assert_allclose(clip.qpos, QPOS, atol=1e-5)


def test_an_order_that_the_motion_does_not_show_is_asked_for():
    name = as_csv(STILL)
    with pytest.raises(DohyoError, match="--quaternion"):
        read(name)
    clip, figures = read(name, quaternion="wxyz", fps=8)
    assert (figures["quaternion"], clip.seconds) == ("wxyz", 1)


def test_a_pickle_says_when_its_order_is_only_assumed(warnings):
    read(DATA / "robot_motion.pkl")
    assert not warnings.text
    position, turn, angles = np.split(STILL, [3, 7], axis=1)
    Path("a.pkl").write_bytes(pickle.dumps({"fps": 30, "root_pos": position, "root_rot": turn, "dof_pos": angles}))
    assert read("a.pkl").figures["quaternion"] == "xyzw"
    assert "taken to be xyzw, as its format prescribes. Say which with --quaternion" in warnings.text


@pytest.mark.parametrize("order", ["xyzw", "wxyz"])
def test_a_header_states_the_quaternions_order(order):
    header = ",".join(["x", "y", "z", *(f"root_quat_{axis}" for axis in order), *NAMES])
    np.savetxt("a.csv", STILL, delimiter=",", header=header, comments="")
    assert read("a.csv").figures["quaternion"] == order


@pytest.mark.parametrize(("shift", "message"), [(0.3, "30 cm above the floor"), (-0.3, "30 cm below the floor")])
def test_a_motion_that_is_off_the_floor_brings_a_warning(warnings, shift, message):
    read(as_csv(ROWS + shift * (np.arange(16) == 2)), quaternion="xyzw")
    assert message in warnings.text


def test_degrees_are_refused_for_a_robot_without_limits():
    Path("free.xml").write_text(re.sub(r' range="[^"]*"', "", Path(BIPED.mjcf).read_text()))
    with pytest.raises(DohyoError, match="must be in radians"):
        read(as_csv(ROWS * np.r_[np.ones(7), np.full(9, 57.3)]), RobotSettings(mjcf="free.xml"))


def test_an_archive_of_another_layout_is_described():
    np.savez("a.npz", qpos=QPOS, frequency=30)
    with pytest.raises(DohyoError, match=r"`joint_pos`\. Its entries are: frequency, qpos"):
        read("a.npz")


@pytest.mark.parametrize(("order", "name"), [(list(range(9)), "depth-first"), (BREADTH_FIRST, "breadth-first")])
def test_mjlabs_and_beyondmimics_orders_are_told_apart(order, name):
    clip, figures = read(as_npz(order))
    assert (clip.fps, figures["quaternion"], figures["joint_order"]) == (50, "wxyz", name)
    np.testing.assert_allclose(clip.qpos, QPOS, atol=1e-5)


def test_any_other_order_needs_names():
    order = [8, 7, 6, 5, 0, 1, 2, 3, 4]
    names = [NAMES[index] for index in order]
    with pytest.raises(DohyoError, match="--joint-order"):
        read(as_npz(order))
    np.testing.assert_allclose(read("a.npz", joint_order=",".join(names)).clip.qpos, QPOS, atol=1e-5)
    np.testing.assert_allclose(read(as_npz(order, joint_names=names)).clip.qpos, QPOS, atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n") + "\r\n,,,\r\n\x1a",
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        "# from savetxt\n" + CSV.replace(",", " "),
        ",".join(["x", "y", "z", "qx", "qy", "qz", "qw", *NAMES]) + "\n" + CSV.replace("\n", ",\n"),
        ",".join(map(str, range(16))) + "\n" + CSV,
        "," + ",".join(map(str, range(16))) + "\n" + NUMBERED,
        ",".join(["Frame", "x", "y", "z", "qx", "qy", "qz", "qw", *NAMES]) + "\n" + NUMBERED,
    ],
    ids=range(8),
)
def test_a_csv_as_it_is_really_saved_is_read(text):
    Path("a.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read("a.csv").clip.qpos, QPOS, atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:, :-1], "15 numbers.* 9 angles"),
        (ROWS * np.r_[np.ones(7), np.full(9, 57.3)], "must be in radians"),
        (ROWS * np.r_[100, 100, 100, np.ones(13)], "must be in metres"),
        (ROWS * np.r_[np.ones(6), 30, np.ones(9)], "not a unit quaternion"),
        (ROWS * np.nan, "expected a number"),
    ],
    ids=range(5),
)
def test_a_bad_csv_is_refused(rows, message):
    with pytest.raises(DohyoError, match=message):
        read(as_csv(rows))


def test_a_spreadsheets_error_is_not_taken_for_a_comment():
    Path("a.csv").write_text(CSV.replace("0.013333,", "#DIV/0!,", 1))
    with pytest.raises(DohyoError, match="line 2: expected a number"):
        read("a.csv")


def test_a_motion_follows_a_robot_that_is_turned_to_face_ahead():
    robot = RobotSettings(mjcf=str(DATA / "faces_minus_y.xml"))
    rows = ROWS.copy()
    rows[:, 3:7] = (0, 0, np.sqrt(0.5), np.sqrt(0.5))
    np.testing.assert_allclose(read(as_csv(rows), robot).clip.qpos, QPOS, atol=1e-5)


def test_a_robots_motion_needs_a_robot_and_runs_no_code():
    with pytest.raises(DohyoError, match=r"task\.robot\.mjcf"):
        read(DATA / "biped_motion.csv", robot=None)
    Path("a.pkl").write_bytes(pickle.dumps({"dof_pos": np.load}))
    with pytest.raises(DohyoError, match="names code"):
        read("a.pkl")


def test_a_clip_has_its_models_order_and_is_refused_for_another_body():
    robot = RobotSettings.parse(HUMANOID)  # Its actuators are not in the order of its joints.
    clip = read("generated:squat", robot).clip
    Path("clip.npz").write_bytes(clip_files.encode([clip]))
    model = robot.robot_model().model
    with np.load("clip.npz") as arrays:
        assert list(arrays["joint_names"]) == [model.joint(i).name for i in range(1, model.njnt)] != clip.joint_names
        np.testing.assert_array_equal(arrays["qpos"], clip.skeleton.to_model(clip.qpos, clip.qpos[:, 1:])[0])
        assert json.loads(str(arrays["header"]))["format"] == 2
    for same in (robot, None):
        np.testing.assert_array_equal(read("clip.npz", same).clip.qpos, clip.qpos)
    for other in (BIPED, RobotSettings()):
        with pytest.raises(DohyoError, match=r"was made for the robot .*humanoid\.xml"):
            read("clip.npz", other)


def test_a_robots_replay_is_a_motion():
    Replay.of_clips([read(DATA / "biped_motion.csv").clip])._replace(task={"robot": BIPED.to_dict()}).save("a.npz")
    np.testing.assert_allclose(read("a.npz").clip.qpos, QPOS, atol=1e-5)


def test_a_mirrored_clip_swaps_the_robots_sides():
    clip = read(DATA / "biped_motion.csv", mirror=True).clip
    np.testing.assert_allclose(clip.qpos[:, 7:], QPOS[:, [7, 12, 13, 14, 15, 8, 9, 10, 11]], atol=1e-5)


def test_a_folder_is_a_data_set():
    Path("set/more").mkdir(parents=True)
    for name, text in {"b.csv": CSV, "more/a.CSV": CSV, "._b.csv": "?", "LICENSE.txt": "Free"}.items():
        Path("set", name).write_text(text)
    assert [each.clip.name for each in load("set", Lengths(), robot=BIPED)] == ["b.csv", "a.CSV"]
