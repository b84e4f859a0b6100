"""ASF/AMC and AMASS files, for the built-in body."""

from pathlib import Path

import numpy as np
import pytest

from arena import DohyoError
from arena.bodies.body import Lengths
from arena.motion.sources import load
from tests.arena.motion.test_sources import CAPTURES, needs_captures


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def angles(clip, frame, *names):
    return clip.qpos[frame, clip.columns(names)[7:]]


def write_acclaim():
    """A rig with CMU's names, in which the left thigh's own axes are turned, so that its `rz` is a pitch."""
    bones = {"back": ("0 1 0", 8, "0 0 0", "")}
    hierarchy = ["root lhipjoint rhipjoint back", "back lclavicle rclavicle"]
    for s, x in (("l", 1), ("r", -1)):
        leg = {"hipjoint": (f"{x} 0 0", 1.5, "0 0 0", ""), "femur": ("0 -1 0", 7, "0 90 0", "rz")}
        leg |= {"tibia": ("0 -1 0", 7, "0 0 0", "rx"), "foot": ("0 -0.39 0.92", 2, "0 0 0", "")}
        arm = {"clavicle": (f"{x} 0 0", 3, "0 0 0", "")}
        arm |= dict.fromkeys(("humerus", "radius", "wrist", "hand"), ("0 -1 0", 3, "0 0 0", ""))
        for limb in (leg, arm):
            bones |= {s + name: bone for name, bone in limb.items()}
            hierarchy += [f"{s}{above} {s}{below}" for above, below in zip(limb, list(limb)[1:], strict=False)]
    blocks = "".join(
        f"begin\nname {name}\ndirection {way}\nlength {length}\naxis {axes} XYZ\n{dof and 'dof ' + dof}\nend\n"
        for name, (way, length, axes, dof) in bones.items()
    )
    root = ":root\norder TX TY TZ RX RY RZ\naxis XYZ\n"
    Path("07.asf").write_text(f"{root}:bonedata\n{blocks}:hierarchy\nbegin\n" + "\n".join(hierarchy) + "\nend\n")
    frames = (f"{i + 1}\nroot 0 15 0 0 0 0\nlfemur {-i}\nltibia {2 * i}\nrfemur 0\nrtibia 0\n" for i in range(31))
    Path("07_01.amc").write_text("# a comment\n:FULLY-SPECIFIED\n:DEGREES\n" + "".join(frames))


def test_an_amc_file_is_read_with_the_skeleton_beside_it():
    write_acclaim()
    [(clip, figures)] = load("07_01.amc", Lengths())
    assert (clip.seconds, figures["joints"]["left_hand"]) == (0.25, "lhand")
    np.testing.assert_allclose(
        angles(clip, -1, "left_hip_y", "left_knee", "right_knee"), np.radians([-30, 60, 0]), 0, 0.01
    )
    assert load("07_01.amc", Lengths(), {"fps": 30})[0].clip.seconds == 1


def test_a_bad_amc_file_is_refused():
    write_acclaim()
    Path("07.asf").rename("rig.txt")
    with pytest.raises(DohyoError, match="--skeleton"):
        load("07_01.amc", Lengths())
    Path("07_01.amc").write_text(Path("07_01.amc").read_text().removesuffix("rtibia 0\n"))
    with pytest.raises(DohyoError, match="frame 31 has no values for 'rtibia'"):
        load("07_01.amc", Lengths(), {"skeleton": "rig.txt"})


@needs_captures
def test_one_take_is_the_same_as_amc_and_as_bvh():
    amc = load(str(CAPTURES / "cmu_asf/10_03.amc"), Lengths(), {"start": 0.1})[0].clip
    bvh = load(str(CAPTURES / "cmu_soccer/10_03_30fps.bvh"), Lengths())[0].clip
    one, other = (each.skeleton.pose(qpos[:85]).from_root for each, qpos in ((amc, amc.qpos[::2]), (bvh, bvh.qpos)))
    assert np.linalg.norm(one - other, axis=-1).mean() < 0.05


@pytest.mark.parametrize("layout", ["smpl-h", "smpl-x"])
def test_amass_is_read_without_the_smpl_model(layout):
    poses = np.zeros((121, 52, 3))
    rise = np.sin(np.linspace(0, np.pi, 121))
    poses[:, 0] = 2 * np.pi / 3 / np.sqrt(3)
    poses[:, 1, 0], poses[:, 4, 0], poses[:, 19, 1] = -0.8 * rise, 1.2 * rise, rise
    poses[:, 16, 2], poses[:, 17, 2] = -1.3, 1.3
    poses = poses.reshape(121, -1)
    arrays = {
        "smpl-h": {"poses": poses, "mocap_framerate": 60},
        "smpl-x": {"root_orient": poses[:, :3], "pose_body": poses[:, 3:66], "mocap_frame_rate": 60},
    }
    np.savez("a.npz", trans=np.tile([0, 0, 0.95], (121, 1)), markers=np.array([{}]), **arrays[layout])
    clip = load("a.npz", Lengths())[0].clip
    assert clip.seconds == 2
    assert np.abs(clip.qpos[:, 3]).min() > 0.99
    names = ("left_knee", "left_hip_y", "right_knee", "right_elbow", "left_shoulder_x")
    np.testing.assert_allclose(angles(clip, 60, *names), [1.2, -0.8, 0, -1, 0.27], atol=0.15)
