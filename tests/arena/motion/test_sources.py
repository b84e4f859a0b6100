import json
import logging
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from arena import DohyoError
from arena.bodies.body import Lengths
from arena.motion import clip as clip_files
from arena.motion import edits
from arena.motion.sources import load
from tests.arena.motion.performers import as_bvh, stroll
from tests.helpers import ROOT

CAPTURES = Path(os.environ.get("DOHYO_MOTIONS", ROOT / "motions"))
needs_captures = pytest.mark.skipif(not CAPTURES.is_dir(), reason="DOHYO_MOTIONS names no folder of real captures")
QUARTER = float(np.pi / 2)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, lengths=None, **options):
    return load(str(name), lengths or Lengths(), options)[0].clip


def places(clip):
    return dict(zip(clip.skeleton.names, clip.skeleton.pose(clip.qpos).from_root.swapaxes(0, 1), strict=True))


def assert_right_knee_up_and_forearms_forward(clip):
    at = {part: rows[0] for part, rows in places(clip).items()}
    np.testing.assert_allclose(at["right_foot"], (0.422, -0.085, -0.41), atol=1e-4)
    np.testing.assert_allclose(at["left_foot"], (0, 0.085, -0.832), atol=1e-4)
    for side in ("left", "right"):
        np.testing.assert_allclose(at[f"{side}_hand"] - at[f"{side}_forearm"], (0.259, 0, 0), atol=1e-4)


def test_deepmimic_s_json():
    none, hip = [1, 0, 0, 0], [0.4, 0, 0, 0.4]  # as short as some in real files
    limbs = [*hip, -QUARTER, *none, *none, QUARTER, *none, 0, *none, *none, QUARTER]
    rows = [[seconds, x, 0.9, 0, *3 * none, *limbs] for seconds, x in ((0.1, 0), (0.2, 0.1), (0.1, 0.3), (0, 0.4))]
    Path("a.txt").write_text(json.dumps({"Loop": " Wrap ", "Frames": rows}) + "\x1a", encoding="utf-8-sig")
    assert_right_knee_up_and_forearms_forward(clip := read("a.txt"))
    assert (clip.fps, clip.loop) == (10, True)
    np.testing.assert_allclose(clip.qpos[:, 0], [0, 0.1, 0.2, 0.3, 0.4], atol=1e-6)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_mimickit_s_pickle(protocol):
    arms = [0, 0, 0, QUARTER, -QUARTER, 0, 0, -QUARTER]  # the right one is left in its T, and the left one hangs
    row = [0, 0, 0.9, *[0] * 9, *arms, 0, -QUARTER, 0, QUARTER, *[0] * 10]
    Path("a.pkl").write_bytes(pickle.dumps({"loop_mode": 0, "fps": 24, "frames": [row] * 3}, protocol))
    assert_right_knee_up_and_forearms_forward(clip := read("a.pkl"))
    assert (clip.fps, clip.loop) == (24, False)
    np.testing.assert_allclose(
        [places(clip)[f"{s}_forearm"][0] for s in ("right", "left")], [(0, -0.458, 0.48), (0, 0.183, 0.205)], atol=1e-4
    )


ROWS = np.linspace(0, 0.5, 4 * 34, dtype=np.float32).reshape(4, 34)


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize("frames", [ROWS, ROWS.astype(">f8"), np.asfortranarray(ROWS), list(ROWS)], ids=range(4))
def test_a_pickle_of_numpy_s_arrays_is_the_same_as_one_of_lists(frames, protocol):
    Path("lists.pkl").write_bytes(pickle.dumps({"fps": 24, "frames": ROWS.tolist()}))
    content = {"fps": np.int64(24), "loop_mode": np.array(0), "frames": frames, "extra": np.zeros(0)}
    Path("arrays.pkl").write_bytes(pickle.dumps(content, protocol))
    np.testing.assert_array_equal(read("arrays.pkl").qpos, read("lists.pkl").qpos)
    assert read("arrays.pkl").fps == 24


def test_a_pickle_from_numpy_1_is_read():
    content = pickle.dumps({"fps": 24, "frames": ROWS}, 2)
    assert b"numpy._core." in content
    Path("a.pkl").write_bytes(content.replace(b"numpy._core.", b"numpy.core."))
    assert len(read("a.pkl").qpos) == 4


def test_a_data_set_may_share_options_by_an_alias_and_is_told_of_one_that_has_no_effect(warnings):
    entries = "- {<<: *usual, file: 'generated:walk'}\n- {<<: *usual, file: 'generated:wave', weight: 3}"
    Path("a.yaml").write_text(f"usual: &usual {{weight: 2}}\nmirror: true\nmotions:\n{entries}", encoding="utf-16")
    assert [each.clip.weight for each in load("a.yaml", Lengths())] == [2, 3]
    assert "sets mirror outside of `motions`" in warnings.text


def nested_aliases(level):
    lines = [f"a{n + 1}: &a{n + 1} " + level % ", ".join([f"*a{n}"] * 9) for n in range(12)]
    return "\n".join(["a0: &a0 {end: 1}", *lines, "motions: [{file: a.bvh, weight: *a12}]"]).encode()


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *(("a.pkl", pickle.dumps({"frames": Trap()}, protocol), "names code") for protocol in (0, 5)),
        ("a.pkl", pickle.dumps({"fps": 30, "frames": [[0] * 34] * 2})[:-9], "cut off"),
        ("a.pkl", pickle.dumps({"fps": 30, "frames": [[0] * 34, [0] * 19]}), "frame 2 is not a list of 34"),
        ("a.pkl", pickle.dumps({"frames": [[0] * 34] * 2}), "needs an fps"),
        ("a.txt", b'{"Frames":\n[[0.1,\n', "line 3"),
        (
            "a.txt",
            json.dumps({"Frames": [[1] * 44, ["x"] * 44]}).encode(),
            "frame 2 holds something that is not a number",
        ),
        ("a.txt", json.dumps({"Frames": [[1] + [0] * 43] * 2}).encode(), "quaternion of pelvis is zero"),
        ("a.yaml", b"motions: [{file: gone.bvh}]", "gone.bvh: No such file"),
        ("a.yaml", b"motions: [{file: a.yaml}]", "can't hold another"),
        ("a.yaml", b"motions: [{file: 'generated:walk', wieght: 2}]", "Did you mean 'motions.0.weight'"),
        ("a.yaml", b"motions: [{file: 'generated:walk', weight: 0}]", "weight above 0"),
        ("a.yaml", b"motions: [{file: 'generated:walk', start: 9}]", "lasts 1.10 s"),
        ("a.yaml", b"motions: [{file: ~nobody_/a.bvh}]", "No such file"),
        ("a.yaml", b"motions: [{file: 'generated:walk', up: Y}]", "'up' is for a .bvh file"),
        ("a.yaml", b"motions: [", "not YAML"),
        ("a.yaml", b"motions: [{file: a}]\nmotions: [{file: b}]", "line 2: the key 'motions' is repeated from line 1"),
        ("a.yaml", b"motions:\n- file: a.bvh\n  file: b.bvh", "line 3: the key 'file' is repeated"),
        *(("a.yaml", nested_aliases(level), "with its aliases written out") for level in ("[%s]", "{<<: [%s]}")),
        ("a.yaml", b"motions: &all [*all]", "with its aliases written out"),
        ("a.yaml", "motions:\n- file: é.bvh".encode("cp1252"), "not UTF-8 text, from line 2. Save it with"),
        ("a.yaml", b"motions: []\x1a", r"control character U\+001A"),
        ("a.txt", b'{"Frames": [], "Frames": []}', "the key 'Frames' 2 times"),
        ("a.pkl", pickle.dumps({"frames": np.array([Trap()])}), "an array of the type object"),
        ("a.pkl", pickle.dumps({"frames": np.load}), r"names code \(numpy.load\)"),
        ("a.pkl", pickle.dumps({"fps": 30, "frames": ROWS[:, :9]}), "frame 1 is not a list of 34"),
        ("a.pkl", pickle.dumps({"fps": 30, "frames": ROWS * np.nan}), "frame 1 holds something that is not a number"),
        ("a.yaml", "motions:\n- file:\xa0a.bvh\n  end: 1".encode(), "Line 2 has a tab or a no-break space"),
        ("a.txt", b'// mine\n{"Frames": []}', "line 1: JSON doesn't allow '// mine"),
        ("a.txt", '{"By": "Zoë"}'.encode("cp1252"), "not UTF-8 text"),
        ("a.txt", json.dumps({"Frames": [["0.5"] * 44] * 2}).encode(), "not a number: '0.5'"),
        ("a.npz", b"PK", "not a Dohyo clip"),
        ("a.fbx", b"", "A motion is a file that ends in"),
    ],
    ids=range(34),
)
def test_a_bad_file_is_refused(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(DohyoError, match=message):
        read(name)
    assert not Path("sprung").exists()


def test_a_data_set_is_stored_whole_and_read_back_unchanged():
    Path("data/sets").mkdir(parents=True)
    Path("data/a.bvh").write_text(as_bvh(stroll()))
    Path("data/sets/a.yml").write_text("motions:\n- {file: data\\a.bvh, weight: 3, end: 0.5}\n- file: generated:wave")
    clips = [each.clip for each in load("data/sets/a.yml", Lengths())]
    assert [(clip.weight, clip.seconds, clip.loop) for clip in clips] == [(3, 0.5, False), (1, 1, True)]
    Path("a.npz").write_bytes(clip_files.encode(clips))
    for clip, (again, _) in zip(clips, load("a.npz", Lengths()), strict=True):
        np.testing.assert_equal(vars(clip), vars(again))
    assert np.load("a.npz")["body_pos"].shape == (16 + 31, 15, 3)


def test_a_mirror_swaps_the_sides():
    Path("a.bvh").write_text(as_bvh(stroll()))
    plain, mirrored = places(read("a.bvh")), places(read("a.bvh", mirror=True))
    for one, other in (("left_hand", "right_hand"), ("right_foot", "left_foot"), ("head", "head")):
        np.testing.assert_allclose(mirrored[one], plain[other] * (1, -1, 1), atol=1e-6)


def test_a_loop_is_cut_at_a_whole_cycle_and_closed():
    cycle = stroll()
    qpos = np.vstack([cycle.qpos[:-1] + lap * (cycle.qpos[-1] - cycle.qpos[0]) for lap in range(3)])[:80]
    Path("a.bvh").write_text(as_bvh(cycle.moving(qpos)))
    clip = read("a.bvh", loop=True)
    assert clip.loop
    assert len(clip.qpos) % 33 == 1
    np.testing.assert_allclose(clip.qpos[-1, 2:], clip.qpos[0, 2:], atol=1e-6)


def test_a_loop_that_would_jerk_is_warned_of(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("dohyo"), "propagate", True)
    qpos = stroll().qpos
    qpos[:, 3:7] = Rotation.from_euler("z", np.linspace(0, 5, len(qpos))[:, None]).as_quat(scalar_first=True)
    Path("a.bvh").write_text(as_bvh(stroll().moving(qpos)))
    read("a.bvh", loop=True, end=0.7)
    assert "its loop will jerk" in caplog.text


def test_root_motion_follows_the_legs_and_a_sloping_floor_is_levelled():
    clip, tall = stroll(), Lengths(thigh=0.633, shin=0.615)
    qpos = np.vstack([clip.qpos[:-1] + lap * (clip.qpos[-1] - clip.qpos[0]) for lap in range(4)])
    qpos[:, 2] += 0.2 + 0.02 * qpos[:, 0]
    Path("a.bvh").write_text(as_bvh(clip.moving(qpos)))
    ((clip, figures),) = load("a.bvh", tall)
    assert clip.qpos[-1, 0] == pytest.approx(1.5 * qpos[-1, 0], rel=1e-3)
    assert -1e-9 < edits.lowest(clip).min() <= edits.lowest(clip).max() < 0.02
    assert figures["foot_slide"] < 0.1


def test_limits_are_kept_and_reported():
    clip = stroll()
    clip.qpos[:, 7 + clip_files.JOINTS.index("neck_z")] = 1.6
    clip.qpos[:, 3:7] = Rotation.from_euler("z", 2).as_quat(scalar_first=True)  # so that it also walks crabwise
    Path("a.bvh").write_text(as_bvh(clip))
    ((clip, figures),) = load("a.bvh", Lengths())
    np.testing.assert_allclose(clip.qpos[:, 7 + clip_files.JOINTS.index("neck_z")], 1.2)
    assert (figures["clipped"], figures["foot_slide"] > 0.5) == (pytest.approx(1 / 28), True)


def faults_of(file, **options):
    """The ways in which an imported capture differs from a person who, at some moment, stands on the floor."""
    ((clip, figures),) = load(str(file), Lengths(), options)
    height = {part: rows[:, 2] for part, rows in places(clip).items()}  # above the pelvis
    is_upright = (height["head"] > 0.35) & (np.minimum(height["left_foot"], height["right_foot"]) < -0.6)
    checks = {
        "never stands": (is_upright & (edits.lowest(clip) < 0.05)).any(),
        "sinks into the floor": edits.lowest(clip).min() > -0.01,
        "is too fast": figures["speed"] < 4,
        "has limbs that point elsewhere": figures["limb_degrees"] < 2,
    }
    return [fault for fault, passes in checks.items() if not passes]


def test_the_checks_of_captures_catch_a_wrong_up_axis_and_a_wrong_frame_rate():
    Path("a.bvh").write_text(text := as_bvh(stroll()))
    Path("fast.bvh").write_text(text.replace("0.0333333", "0.00333333"))
    assert faults_of("a.bvh") == []
    assert "never stands" in faults_of("a.bvh", up="-y")
    assert "never stands" in faults_of("a.bvh", up="z")
    assert "is too fast" in faults_of("fast.bvh")


@needs_captures
def test_real_captures_come_in_the_right_way_up_and_at_a_human_speed():
    files = [*CAPTURES.rglob("*.bvh"), *CAPTURES.rglob("*.txt")]
    assert files, f"{CAPTURES} holds no captures."
    assert {file.name: faults for file in files if (faults := faults_of(file))} == {}


@needs_captures
def test_one_take_on_two_skeletons_is_one_motion():
    one, other = (np.array(list(places(read(file)).values())) for file in CAPTURES.rglob("05_20*.bvh"))
    assert np.linalg.norm(one - other, axis=-1).mean() < 0.05
