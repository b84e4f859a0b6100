import itertools
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from arena import DohyoError
from arena.bodies.body import Lengths
from arena.motion.clip import JOINTS
from arena.motion.sources import load
from tests.arena.motion.performers import RIGS, as_bvh, stroll

CLIP = stroll()
TEXT = as_bvh(CLIP)
LINES = TEXT.splitlines()
ORDERS = ["".join(order) for order in itertools.permutations("XYZ")]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "é a.BVH").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(str(path), Lengths(), options)[0]

    return read


def distance(clip):
    return np.linalg.norm(clip.skeleton.pose(clip.qpos)[0] - CLIP.skeleton.pose(CLIP.qpos)[0], axis=-1).mean()


@pytest.mark.parametrize(
    "rig",
    [
        *({"rig": rig} for rig in RIGS if rig != "unknown"),
        *({"orders": [order]} for order in ORDERS),
        {"orders": ORDERS, "six": True, "dummy": True},
        {"units": 1, "axes": Rotation.identity()},
        {"units": 39.37, "axes": Rotation.from_euler("zx", [180, 180], degrees=True)},
        {"rest": "A", "t_pose": 1},
        {"t_pose": 3},
        {"rest": "I"},
    ],
    ids=str,
)
def test_any_rig_gives_back_the_motion(read, rig):
    clip, figures = read(as_bvh(CLIP, **rig))
    assert (clip.fps, len(clip.qpos), figures["t_pose_frames"]) == (30, len(CLIP.qpos), rig.get("t_pose", 0))
    assert distance(clip) < 0.003
    np.testing.assert_allclose(clip.qpos[:, 7:], CLIP.qpos[:, 7:], atol=0.04)
    assert max(figures["error"], figures["penetration"], figures["clipped"]) < 0.003


def test_a_rest_pose_that_is_no_pose_still_gives_the_limbs_directions(read):
    clip, figures = read(as_bvh(CLIP, rest="scrambled", t_pose=1))
    np.testing.assert_allclose(clip.qpos[:, -3], CLIP.qpos[:, -3], atol=0.1)  # an ankle
    assert (figures["up"], figures["limb_degrees"] < 0.5, distance(clip) < 0.04) == ("y", True, True)


def test_someone_who_lies_all_along_is_not_stood_up(read):
    qpos = np.tile(CLIP.qpos[0], (10, 1))
    qpos[:, 2:7] = (0.12, 1, 0, -1, 0)
    assert read(as_bvh(CLIP.moving(qpos)))[1]["up"] == "y"


@pytest.mark.parametrize("name", ["LeftForeArmRoll", "mixamorig:LeftForeArm.001"])
def test_a_joint_along_a_bone_is_no_elbow(read, name):
    helper = f"JOINT {name} {{ OFFSET 9 0 0 CHANNELS 0\nJOINT LeftHand {{ OFFSET 16.9 0 0"
    text = re.sub(r"JOINT mixamorig:LeftHand\n{\nOFFSET.*(\n.*)", rf"{helper}\1 }}", TEXT)
    assert text != TEXT
    assert distance(read(text)[0]) < 0.003


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: "\n" + text.replace(" ", "\t").replace("\n", " \n\n"),
        lambda text: text.replace("\n{", "{").replace("Frames: ", "Frames :").replace("Time: ", "Time:").strip(),
        lambda text: text + "\x1a",
        lambda text: text.strip() + "\x1a\r\n",
        str.upper,
        str.lower,
    ],
)
def test_spelling_changes_nothing(read, respell):
    np.testing.assert_array_equal(read(respell(TEXT))[0].qpos, read(TEXT)[0].qpos)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file is cut off"),
        (b"\x89PNG\r\n", "line 1: expected HIERARCHY"),
        ("\n".join(LINES[:20]), "line 20: the file is cut off"),
        ("\n".join(LINES[:-3]), f"line {len(LINES) - 3}: the file is cut off after 31 of its 34 frames"),
        (TEXT[:-40], f"line {len(LINES)}: a frame has 48 numbers"),
        (TEXT + TEXT, f"line {len(LINES) + 1}: a frame has 48 numbers, and this has 1"),
        *(
            (TEXT.rpartition(" ")[0] + f" {x}", f"line {len(LINES)}: expected a number, not '{x}'")
            for x in ("1,5", "nan")
        ),
        (TEXT.replace("Zrotation", "Wrotation"), "line 5: expected another channel"),
        (TEXT.replace("Frames: 34", "Frames: 900000000"), "the limits are 1,000,000 frames"),
        (TEXT.replace("0.0333333", "0"), "the frame time must be"),
        (re.sub("OFFSET.*", "OFFSET 0 0 0", TEXT), "no joint could be placed"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(DohyoError, match=re.escape(message)):
        read(content)


@pytest.mark.parametrize(("stated", "is_warned_of"), [(33, False), (10, True)])
def test_rows_past_the_stated_number_are_read(read, warnings, stated, is_warned_of):
    clip = read(TEXT.replace("Frames: 34", f"Frames: {stated}"))[0]
    np.testing.assert_array_equal(clip.qpos, read(TEXT)[0].qpos)
    assert (f"states {stated} frames but has 34" in warnings.text) == is_warned_of


def left_shoulder_through(*poses, frames=90):
    """Someone standing, whose left shoulder's three hinges move evenly through those angles, whatever their limits."""
    qpos, first = np.tile(CLIP.qpos[0], (frames, 1)), 7 + JOINTS.index("left_shoulder_y")
    for column, angles in enumerate(np.transpose(poses), start=first):
        qpos[:, column] = np.interp(np.linspace(0, len(poses) - 1, frames), range(len(poses)), angles)
    return CLIP.moving(qpos)


@pytest.mark.parametrize("frames", [90, 1500])
def test_an_arm_that_twists_a_little_past_its_limit_rests_against_it(read, warnings, frames):
    on_the_hip = (0.2, 0.75, -1.7)
    clip, figures = read(as_bvh(left_shoulder_through((0, 0.1, 0), on_the_hip, on_the_hip, frames=frames)))
    assert (figures["joint_speed"] < 5, figures["limb_degrees"] < 3, warnings.text) == (True, True, "")
    np.testing.assert_allclose(clip.qpos[-1, 7 + JOINTS.index("left_shoulder_y") :][:3], (0.2, 0.75, -1.5), atol=0.01)


def test_an_arm_raised_sideways_over_the_head_is_followed_through_gimbal_lock(read):
    source = left_shoulder_through((-0.2, 0.1, 0), (-0.2, 2.7, 0), (-0.2, 2.7, 0))
    np.testing.assert_allclose(read(as_bvh(source))[0].qpos[:, 7:], source.qpos[:, 7:], atol=0.04)


def test_a_jump_that_cannot_be_avoided_is_warned_of(read, warnings):
    read(as_bvh(left_shoulder_through((0, 0.1, 0), (-2 * np.pi, 0.1, 0))))  # a whole circle
    assert re.search(r"jumps in \d+ of its frames.* in left_shoulder_y, [12]\.\d+ s into the clip", warnings.text)


def test_an_unknown_rig_is_refused_until_its_joints_are_named(read):
    text = as_bvh(CLIP, rig="unknown")
    with pytest.raises(
        DohyoError, match=r"placed as right_hand, left_hand, right_foot, left_foot.*--joints=right_hand="
    ):
        read(text)
    with pytest.raises(DohyoError, match="Unknown joint 'l33'"):
        read(text, joints="left_hand=l33")
    assert distance(read(text, joints="left_hand=L3,right_hand=r3, left_foot=l6,right_foot=r6")[0]) < 0.003
