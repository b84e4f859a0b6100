import re

import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.robots import RobotSettings
from tests.robots import CUBE, biped

TORQUES = [5, 40, 60, 60, 30, 40, 60, 60, 30]
TRUNK = '<box size="0.14 0.2 0.26"/>'
NOD = '<joint name="nod" type="revolute">'


def load(folder, *edits, **options):
    return RobotSettings.parse({"mjcf": biped(folder, *edits, file="biped.urdf", **options)["mjcf"]}).robot_model()


def mounted(kind, parent):
    joint = f'<joint name="mount" type="{kind}"><parent link="{parent}"/><child link="trunk"/></joint>'
    return "</robot>", f'<link name="{parent}"/>{joint}</robot>'


def mesh(name, kind="collision"):
    return (
        f'<{kind}><origin xyz="0 0 0.1"/><geometry>{TRUNK}',
        f'<{kind}><geometry><mesh filename="{name}" scale=".1 .1 .1"/>',
    )


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [mounted("floating", "world")],
        [mounted("fixed", "world")],
        [mounted("fixed", "base_link")],
        [("<robot ", '<robot xmlns:xacro="http://www.ros.org/wiki/xacro" '), ("<?xml", "\n<?xml")],
    ],
    ids=["plain", "floating", "fixed to the world", "a base without mass", "from xacro"],
)
def test_a_urdf_gives_the_robot_that_its_mjcf_does(tmp_path, edits):
    robot = load(tmp_path, *edits)
    assert [joint.torque_limit for joint in robot.joints] == TORQUES
    assert (robot.model.body_mass.sum(), robot.height) == pytest.approx((13.2, 0.62))
    assert (robot.is_symmetric, len(robot.solids)) == (True, 10)
    assert [foot.name for foot in robot.feet] == ["left_foot", "right_foot"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_a_urdf_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    declared = ('version="1.0"', f'version="1.0" encoding="{encoding.removesuffix("-sig")}"')
    assert load(tmp_path, declared, ('"nod"', '"tête"'), encoding=encoding).joints[0].name == "tête"


def test_a_continuous_joint_has_no_limits_and_a_fixed_one_no_motor(tmp_path, warnings):
    endless = (NOD, NOD.replace("revolute", "continuous"))
    robot = load(tmp_path, endless, ('lower="-0.6" upper="0.6" ', ""))
    assert (robot.model.joint("nod").limited[0], robot.joints[0].torque_limit) == (0, 5)
    robot = load(tmp_path, (NOD, NOD.replace("revolute", "fixed")))
    assert (len(robot.joints), robot.model.body("head").mass[0]) == (8, 0.8)
    assert not warnings.text
    assert len(load(tmp_path, endless, ('<limit lower="-0.6" upper="0.6" effort="5" velocity="20"/>', "")).joints) == 8
    assert "move freely: nod" in warnings.text


def test_a_link_without_an_inertial_has_no_mass(tmp_path):
    camera = f"""<link name="camera"><collision><geometry>{TRUNK}</geometry></collision></link>
        <joint name="bracket" type="fixed"><parent link="head"/><child link="camera"/></joint></robot>"""
    assert load(tmp_path, ("</robot>", camera)).model.body_mass.sum() == pytest.approx(13.2)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("../meshes/cube.obj", "biped-main"),
        ("..\\meshes\\cube.obj", "biped-main"),
        ("package://biped/meshes/cube.obj", "biped-main"),
        ("package://biped/meshes/cube.dae", "biped-main"),
        ("package://parts/meshes/cube.obj", "parts"),
        ("package://far/meshes/cube.obj", "share/far"),
        ("file://{}/parts/meshes/cube.obj", "parts"),
    ],
)
def test_meshes_are_found_however_they_are_named(tmp_path, monkeypatch, name, place):
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "share"))
    for folder in ("biped-main/urdf", f"{place}/meshes"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / place / "meshes/cube.obj").write_text(CUBE)
    model = load(tmp_path / "biped-main/urdf", mesh(name.format(tmp_path))).model
    assert np.ptp(model.mesh_vert, axis=0) == pytest.approx([0.1] * 3, abs=1e-4)


def test_two_meshes_may_have_one_name_in_different_folders(tmp_path):
    for kind, text in {"visual": CUBE, "collision": re.sub(r"(?m)^v 1", "v 3", CUBE)}.items():
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "trunk.obj").write_text(text)
    model = load(tmp_path, *(mesh(f"{kind}/trunk.obj", kind) for kind in ("visual", "collision"))).model
    is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
    assert model.geom_aabb[is_mesh, 3:].max(axis=1) == pytest.approx([0.05, 0.15])
    assert model.geom_group[is_mesh].tolist() == [1, 3]


def test_a_visual_that_cannot_be_read_is_left_out_with_a_warning(tmp_path, warnings):
    robot = load(tmp_path, mesh("trunk.dae", "visual"))
    assert "'trunk.dae', whose format MuJoCo can't read" in warnings.text
    assert robot.model.geom_group[robot.model.geom_bodyid == 1].tolist() == [0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((NOD, NOD + '<mimic joint="left_knee"/>'), "the joint 'nod' mimics another"),
        (('effort="5"', 'effort="${neck}"'), "xacro biped.urdf -o robot.urdf"),
        (('"biped">', '"biped" xmlns:xacro="http://ros.org/wiki/xacro"><xacro:leg/>'), "is a xacro file"),
        (mesh("package://gone/trunk.stl"), "'trunk' collides by .* set ROS_PACKAGE_PATH"),
        (mesh("trunk.dae"), "as STL or OBJ"),
        (("</robot>", ""), "isn't valid XML"),
        (("effort=", "strength="), "in a URDF an effort"),
    ],
)
def test_a_urdf_that_cannot_be_used_is_refused_with_the_cure(tmp_path, edit, message):
    with pytest.raises(arena.DohyoError, match=message):
        load(tmp_path, edit)
