import pytest
from PIL import Image

from tests.robots import biped


@pytest.fixture
def without_warp(monkeypatch):
    """Warp takes long to start, and has its own tests."""
    monkeypatch.setattr("selfplay.cli.inspecting.find_obstacle", {"warp": "It isn't installed."}.get)


def test_robot_reports_a_urdf_and_draws_it(dohyo, tmp_path, without_warp):
    shown = dohyo("robot", biped(tmp_path, file="biped.urdf")["mjcf"], "--config.task.robot.angles.nod=0.2")
    assert (shown["root"], shown["feet"], shown["is_symmetric"]) == ("trunk", ["left_foot", "right_foot"], True)
    assert (shown["mass"], shown["height"]) == pytest.approx((13.2, 0.62))
    nod = shown["joints"][0]
    assert [nod[key] for key in ("name", "low", "stance", "high", "torque_limit")] == ["nod", -0.6, 0.2, 0.6, 5]
    runs = {name: own["runs"] for name, own in shown["engines"].items()}
    assert runs == {"simd": False, "mjx": True, "warp": False, "native": True}
    assert "capsules=True" in shown["engines"]["simd"]["reason"]
    with Image.open(shown["picture"]) as picture:
        colours = [colour for _, colour in picture.getcolors(2**24)]
    assert any(red > 200 and blue < 100 for red, _, blue in colours), "The feet are yellow."


def test_robot_needs_opengl_only_if_a_picture_is_asked_for(dohyo, tmp_path, monkeypatch, without_warp):
    monkeypatch.setenv("MUJOCO_GL", "nothing")
    arguments = ("robot", biped(tmp_path)["mjcf"], "--config.task.robot.capsules=True")
    shown = dohyo(*arguments)
    assert (shown["picture"], shown["engines"]["simd"]) == (None, {"runs": True, "reason": None})
    assert "No OpenGL library" in dohyo(*arguments, "--out=a.png", status=2)


def test_robot_refuses_what_it_cannot_use(dohyo, tmp_path):
    file = biped(tmp_path)["mjcf"]
    assert "has no effect here" in dohyo("robot", file, "--config.seed=1", status=2)
    assert "would overwrite" in dohyo("robot", file, f"--out={file}", status=2)
    assert "no MJCF file at" in dohyo("robot", "gone.xml", status=2)
