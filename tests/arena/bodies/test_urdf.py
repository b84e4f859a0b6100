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
    robot = load(tmp_path, endless)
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


@pytest.mark.parametrize("content", [b"solid a\nfacet normal 0 0 1\n" * 9, bytes(84)], ids=["ASCII", "empty"])
def test_an_stl_file_that_mujoco_refuses_is_treated_as_missing(tmp_path, warnings, content):
    (tmp_path / "trunk.stl").write_bytes(content)
    assert len(load(tmp_path, mesh("trunk.stl", "visual")).solids) == 10
    assert "trunk.stl, which isn't a binary STL file" in warnings.text
    with pytest.raises(arena.DohyoError, match=r"'trunk' collides by .* binary STL"):
        load(tmp_path, mesh("trunk.stl"))


def test_a_visual_may_be_flat(tmp_path):
    square = np.float32([[0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 1, 0], [0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 1, 0]])
    faces = b"".join(face.tobytes() + bytes(2) for face in square)
    (tmp_path / "logo.STL").write_bytes(bytes(80) + (2).to_bytes(4, "little") + faces)
    assert load(tmp_path, mesh("logo.STL", "visual")).model.nmeshface == 2


@pytest.mark.parametrize(
    ("edit", "moments"),
    [
        (('ixx="0.0538"', 'ixx="0.09"'), [0.0381, 0.0519, 0.09]),
        (('izz="0.0298"', 'izz="-0.0298"'), [0.0051, 0.0487, 0.0538]),
    ],
)
def test_an_impossible_inertia_is_corrected_with_a_warning(tmp_path, warnings, edit, moments):
    assert sorted(load(tmp_path, edit).model.body("trunk").inertia) == pytest.approx(moments, abs=1e-4)
    assert "smaller moments are raised: trunk." in warnings.text


def test_a_moving_link_without_mass_is_given_a_little(tmp_path, warnings):
    empty = ('<link name="left_hip">', '<link name="left_hip"/><link name="motor">')
    bolt = '<joint name="bolt" type="fixed"><parent link="{}"/><child link="motor"/></joint></robot>'
    assert load(tmp_path, empty, ("</robot>", bolt.format("left_hip"))).model.body("left_hip").mass == 0
    assert not warnings.text
    assert load(tmp_path, empty, ("</robot>", bolt.format("trunk"))).model.body("left_hip").mass == 0.001
    assert "each is given 1 g: left_hip." in warnings.text


def test_a_negative_effort_is_no_torque_limit(tmp_path, warnings):
    assert len(load(tmp_path, ('effort="5"', 'effort="-1"')).joints) == 8
    assert "move freely: nod" in warnings.text


def test_links_that_overlap_in_the_stance_do_not_collide(tmp_path):
    robot = load(tmp_path, (TRUNK, '<box size="0.14 0.26 0.6"/>'))
    data = robot.posed(robot.rest)
    mujoco.mj_collision(robot.model, data)
    assert data.ncon == 0
    assert {each.bodyname2 for each in robot.spec.excludes} == {"left_thigh", "right_thigh"}


def test_limits_in_degrees_bring_a_warning(tmp_path, warnings):
    load(tmp_path, ('upper="2.2"', 'upper="126"'))
    assert "'left_knee' has the range 0 to 126 radians" in warnings.text


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((NOD, NOD + '<mimic joint="left_knee"/>'), "the joint 'nod' mimics another"),
        (('effort="5"', 'effort="${neck}"'), "xacro biped.urdf -o robot.urdf"),
        (('"biped">', '"biped" xmlns:xacro="http://ros.org/wiki/xacro"><xacro:leg/>'), "is a xacro file"),
        (mesh("package://gone/trunk.stl"), "'trunk' collides by .* set ROS_PACKAGE_PATH"),
        (mesh("trunk.dae"), "as STL or OBJ"),
        (('lower="-0.6" upper="0.6"', 'lower="0" upper="0"'), "'nod' has no room between its limits"),
        ((TRUNK, '<box size="140 200 260"/>'), "'trunk' is 260 m long. Lengths must be in metres"),
        (("</robot>", ""), "isn't valid XML"),
        (("effort=", "strength="), "in a URDF an effort"),
    ],
)
def test_a_urdf_that_cannot_be_used_is_refused_with_the_cure(tmp_path, edit, message):
    with pytest.raises(arena.DohyoError, match=message):
        load(tmp_path, edit)
