"""Robots as people really write them, and the bodies that stored robots keep."""

import base64
import logging
import re
import shutil
import zlib

import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.robots import RobotSettings, meshes, packing
from tests.robots import biped, stool

NO_MASKS = ("<default>", '<default><geom contype="0" conaffinity="0"/>')
SOLID_FEET = ('foot_geom" type', 'foot_geom" contype="1" conaffinity="1" type')
SOLID_SHINS = ('shin_geom" type', 'shin_geom" contype="1" conaffinity="1" type')
OFF_CENTRE = ('name="nod"', 'name="nod" pos="0 0.019 0"')
NO_SIDES = [("left_", "a_"), ("right_", "b_")]
NO_TOES = ('pos="0.02 0 -0.025"', 'pos="0 0 -0.025"')


def pair(one, other):
    return "<actuator>", f'<contact><pair geom1="{one}_geom" geom2="{other}_geom"/></contact><actuator>'


def yawed(degrees):
    return 'pos="0 0 0.62"', f'pos="0 0 0.62" euler="0 0 {np.radians(degrees)}"'


def robot_model(settings):
    return RobotSettings.parse(settings).robot_model()


def place_of(robot, body):
    return robot.posed(robot.rest).body(body).xpos[:2].tolist()


def in_format_2(settings):
    stored = {"format": 2, "of": settings["mjcf"], "packed": packing.pack(settings["mjcf"], 2)}
    return RobotSettings.parse(settings | {"stored": stored})


def with_globe(folder, attributes=""):
    """The biped, with a mesh of several hundred vertices for its head."""
    asset = f'<asset><mesh name="globe" builtin="sphere" params="3" scale=".06 .06 .06" {attributes}/></asset>'
    return biped(folder, ('type="sphere" size="0.06"', 'type="mesh" mesh="globe"'), ("<default>", asset + "<default>"))


def hull_vertices(robot):
    return robot.model.mesh_graph[robot.model.mesh_graphadr[0]]


def in_format_1(settings):
    stored = RobotSettings.parse(settings).to_dict()
    del stored["forward"]
    return RobotSettings.parse(stored | {"stored": stored["stored"] | {"format": 1}})


@pytest.mark.parametrize(
    "edits",
    [
        [SOLID_FEET, pair("left_shin", "right_shin")],
        [SOLID_FEET, pair("trunk", "left_shin")],
        [SOLID_FEET, SOLID_SHINS],
        [pair("left_shin", "right_shin")],
        [],
    ],
    ids=["a pair of shins", "a pair with the trunk", "solid shins", "only a pair", "nothing collides"],
)
def test_a_robot_whose_trunk_does_not_collide_falls_onto_the_floor_and_not_through_it(tmp_path, edits):
    task = arena.make("stand", engine="native", robot=biped(tmp_path, NO_MASKS, *edits))
    robot, model = task.joint_layout.robot_models[0], task.scene.model
    assert (len(robot.solids), robot.height) == (10, pytest.approx(0.62))
    assert model.npair == sum("<pair" in new for _, new in edits)
    data = mujoco.MjData(model)
    data.qpos[2:7] = (0.3, 0.707, 0, -0.707, 0)
    mujoco.mj_step(model, data, 200)
    assert data.qpos[2] > 0.05


def test_a_trunk_that_is_only_a_mesh_is_made_solid_too(tmp_path):
    robot = robot_model(stool(tmp_path, ('<geom material="paint"/>', '<geom contype="0" conaffinity="0"/>')))
    assert robot.model.geom("shell").id in robot.solids


def test_a_geom_that_is_only_for_looks_stays_so_if_the_trunk_collides(tmp_path):
    assert len(robot_model(biped(tmp_path, ('"head_geom"', '"head_geom" contype="0" conaffinity="0"'))).solids) == 9


def test_bodies_that_the_file_keeps_apart_stay_apart(tmp_path):
    masks = [(f'{side}_shin_geom"', f'{side}_shin_geom" contype="0"') for side in ("left", "right")]
    excludes = robot_model(biped(tmp_path, *masks)).spec.excludes
    assert [(each.bodyname1, each.bodyname2) for each in excludes] == [("left_shin", "right_shin")]


@pytest.mark.parametrize(
    ("file", "edits"),
    [("faces_minus_y.xml", []), *(("biped.xml", [yawed(degrees)]) for degrees in (0, 90, 180))],
)
@pytest.mark.parametrize("is_named", [True, False])
def test_a_robot_is_turned_so_that_its_toes_point_forward(tmp_path, warnings, file, edits, is_named):
    left, right = ("left_foot", "right_foot") if is_named else ("a_foot", "b_foot")
    robot = robot_model(biped(tmp_path, *edits, *NO_SIDES * (not is_named), file=file) | {"feet": (left, right)})
    assert place_of(robot, left) == pytest.approx([0, 0.08], abs=1e-5)
    assert (robot.is_symmetric, robot.height, warnings.text) == (True, pytest.approx(0.62), "")
    assert robot.model.body_mass.sum() == pytest.approx(13.2)


@pytest.mark.parametrize(
    "edits",
    [[NO_TOES], [NO_TOES, *NO_SIDES], [('pos="0.02 0 -0.025"', 'pos="-0.02 0 -0.025"')]],
    ids=["names alone", "feet side by side", "long heels"],
)
def test_a_robot_whose_front_is_in_doubt_is_turned_only_when_told(tmp_path, warnings, edits):
    settings = biped(tmp_path, yawed(90), *edits) | {"feet": "a_foot,b_foot" if edits[1:] else "left_foot,right_foot"}
    left = settings["feet"].partition(",")[0]
    assert place_of(robot_model(settings | {"forward": "+Y"}), left) == pytest.approx([0, 0.08], abs=1e-5)
    assert not warnings.text
    assert place_of(robot_model(settings), left) == pytest.approx([-0.08, 0], abs=1e-5)
    assert "may not face +X" in warnings.text


def test_an_anchor_may_be_anywhere_along_its_hinge(tmp_path):
    robot = robot_model(biped(tmp_path, OFF_CENTRE, ('name="left_knee"', 'name="left_knee" pos="0 -0.16 0"')))
    twins = {joint.name: (joint.twin, joint.mirror_sign) for joint in robot.joints}
    assert (robot.is_symmetric, twins["nod"], twins["left_knee"]) == (True, ("nod", 1), ("right_knee", 1))


@pytest.mark.parametrize(
    "edit",
    [('name="left_knee"', 'name="left_knee" pos="0.03 0 0"'), ('left_knee" gear="60"', 'left_knee" gear="80"')],
    ids=["another axis", "another motor on the same axis"],
)
def test_knees_that_differ_are_no_twins(tmp_path, edit):
    assert [joint.name for joint in robot_model(biped(tmp_path, edit)).joints if not joint.twin] == [
        "left_knee",
        "right_knee",
    ]


def test_a_robot_stored_in_format_1_keeps_the_body_that_it_was_trained_with(tmp_path):
    """The values are those that the first release gives."""
    sinking = in_format_1(biped(tmp_path, NO_MASKS, SOLID_FEET, pair("left_shin", "right_shin")))
    assert len(sinking.robot_model().solids) == 4
    assert len(in_format_1(biped(tmp_path, NO_MASKS, SOLID_FEET)).robot_model().solids) == 10
    sideways = in_format_1(biped(tmp_path, file="faces_minus_y.xml"))
    assert place_of(sideways.robot_model(), "left_foot") == pytest.approx([0.08, 0])
    assert not in_format_1(biped(tmp_path, OFF_CENTRE)).robot_model().is_symmetric
    assert RobotSettings.parse(sideways.to_dict()).stored.format == 1


@pytest.mark.parametrize(("file", "is_same"), [("biped.xml", True), ("faces_minus_y.xml", False)])
def test_a_robot_is_the_same_in_both_formats_if_its_body_is(tmp_path, file, is_same):
    settings = biped(tmp_path, file=file)
    assert in_format_1(settings).is_same(RobotSettings.parse(settings)) == is_same


@pytest.mark.parametrize("suffix", [".xml", ".mjcf"])
@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("is_included", [False, True])
def test_names_with_accents_are_read_in_either_encoding(tmp_path, suffix, encoding, is_included):
    declaration = ("<!-- A", f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?><!-- À')
    settings = biped(tmp_path, declaration, ('"nod"', '"tête"'), ("trunk", "tronçon"), encoding=encoding)
    path = tmp_path / f"scene{suffix}"
    if is_included:
        path.write_text('<mujoco><include file="biped.xml"/></mujoco>')
    else:
        shutil.move(settings["mjcf"], path)
    robot = robot_model(settings | {"mjcf": path, "root": "tronçon"})
    assert (robot.joints[0].name, robot.height) == ("tête", pytest.approx(0.62))


@pytest.mark.parametrize(("where", "solids", "mass"), [("<worldbody>", 10, 13.2), ("<freejoint/>", 1010, 14.2)])
def test_a_file_may_have_a_thousand_fixed_bodies(tmp_path, where, solids, mass):
    robot = robot_model(biped(tmp_path, (where, where + 1000 * '<body><geom size="0.01" mass="0.001"/></body>')))
    assert (len(robot.solids), robot.model.body_mass.sum()) == (solids, pytest.approx(mass))


def test_scenery_of_any_shape_is_left_out(tmp_path):
    assets = """<asset><hfield name="hill" nrow="2" ncol="2" size="1 1 1 1"/>
        <mesh name="rock" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>"""
    scenery = """<geom type="hfield" hfield="hill"/><geom name="a > b" type="mesh" mesh="rock"/>
        <frame pos="1 0 0"><body><geom type="capsule" fromto="0 0 0 0 0 1" size="0.1"/></body></frame>"""
    settings = RobotSettings.parse(biped(tmp_path, ("<worldbody>", f"{assets}<worldbody>{scenery}")))
    stored = packing.unpack(settings.stored.packed, "")
    assert (len(stored.geoms), len(stored.meshes), settings.robot_model().model.nbody) == (10, 0, 11)


def test_a_file_with_too_many_parts_is_refused(tmp_path):
    with pytest.raises(arena.DohyoError, match=re.escape("over 10,000 bodies or geoms")):
        robot_model(biped(tmp_path, ("<worldbody>", "<worldbody>" + 10_000 * "<body/>")))


def test_a_file_without_actuators_gets_a_motor_for_each_joints_torque_limit(tmp_path):
    limits = [
        ('range="0 2.2"', 'range="0 2.2" actuatorfrcrange="-60 60"'),
        ('"nod" axis', '"nod" actuatorfrcrange="-5 5" axis'),
    ]
    robot = robot_model(biped(tmp_path, *limits, ("<actuator>", "<!--"), ("</actuator>", "-->")))
    assert {joint.name: joint.torque_limit for joint in robot.joints} == {"nod": 5, "left_knee": 60, "right_knee": 60}


TOE = '<body name="{}_toe" pos="0.14 0 -0.03"><joint axis="0 1 0"/><geom size="0.01" mass="0.01"/></body>'
TOES = [(f'<geom name="{side}_foot', TOE.format(side) + f'<geom name="{side}_foot') for side in ("left", "right")]


@pytest.mark.parametrize(
    "edits",
    [
        [],
        TOES,
        [('size="0.03 0.08"', 'size="0.03 0.14"')],
        [("<worldbody>", '<worldbody><body><freejoint/><geom size="1"/></body>')],
    ],
    ids=["plain", "toes", "shins near the floor", "a ball"],
)
def test_the_root_and_the_feet_are_inferred_and_announced(tmp_path, warnings, edits):
    named = biped(tmp_path, *edits)
    warnings.set_level(logging.INFO, "dohyo")
    inferred = RobotSettings.parse({"mjcf": named["mjcf"]})
    assert [foot.name for foot in inferred.robot_model().feet] == ["left_foot", "right_foot"]
    assert "root is taken to be 'trunk'" in warnings.text
    assert "feet are taken to be 'left_foot', 'right_foot'" in warnings.text
    assert inferred.is_same(RobotSettings.parse(named))
    assert not inferred.is_same(RobotSettings.parse(named | {"feet": "left_shin,right_shin"}))


def test_a_hull_has_the_files_most_vertices_or_else_64(tmp_path):
    assert hull_vertices(robot_model(with_globe(tmp_path))) == 64
    assert hull_vertices(robot_model(with_globe(tmp_path, 'maxhullvert="20"'))) == 20
    assert hull_vertices(in_format_2(with_globe(tmp_path, 'maxhullvert="20"')).robot_model()) > 600


def test_a_fine_mesh_is_coarsened_and_keeps_its_size_and_inertia(tmp_path, monkeypatch):
    whole = robot_model(settings := with_globe(tmp_path))
    monkeypatch.setattr(meshes, "_MAX_FACES", 200)
    coarse = robot_model(settings)
    assert 50 < coarse.model.nmeshface <= 200 < whole.model.nmeshface
    np.testing.assert_allclose(coarse.model.body_inertia, whole.model.body_inertia)
    np.testing.assert_allclose(
        *(each.depths(each.posed(each.rest), each.solids) for each in (coarse, whole)), atol=4e-3
    )
    older = in_format_2(settings)
    assert not len(older.robot_model().spec.meshes[0].userface)
    assert older.is_same(RobotSettings.parse(settings))
    assert not older.stored.is_outdated()
    assert not older.is_same(RobotSettings.parse(with_globe(tmp_path, 'refpos="0.1 0 0"')))


NOD = '<motor joint="nod" gear="5" ctrlrange="-1 1"/>'
PID = '<pid name="neck" joint="nod" kp="12" kv="0.3" forcerange="-4 4"/>'


@pytest.mark.parametrize("defaults", ["<default>", '<default><pid kp="3"/>'])
def test_a_pid_is_a_position_servo_unless_it_integrates(tmp_path, defaults):
    robot = robot_model(biped(tmp_path, (NOD, PID), ("<default>", defaults)))
    assert (robot.joints[0].gain, robot.joints[0].damping, robot.model.nu) == (12, 0.8, 9)
    assert [joint.torque_limit for joint in robot.joints] == [4, 40, 60, 60, 30, 40, 60, 60, 30]
    with pytest.raises(arena.DohyoError, match="<pid> actuator 'neck'"):
        robot_model(biped(tmp_path, (NOD, PID.replace("kp=", 'ki="1" kp='))))


@pytest.mark.parametrize(
    "edit",
    [("<default>", '<default><motor delay="0.02" nsample="4"/>'), ('gear="5"', 'gear="5" delay="0.02" nsample="4"')],
    ids=["in the defaults", "on one actuator"],
)
def test_an_actuators_delay_is_left_out_with_a_warning(tmp_path, warnings, edit):
    model = robot_model(biped(tmp_path, edit)).model
    assert (model.nhistory, model.actuator_delay.max()) == (0, 0)
    assert "randomise.delay" in warnings.text


def test_ranges_in_radians_that_are_read_as_degrees_bring_a_warning(tmp_path, warnings):
    robot_model(biped(tmp_path, ('angle="radian"', 'angle="degree"')))
    assert "No joint turns more than 2.2 degrees" in warnings.text


def test_a_stored_copy_cannot_name_a_file(tmp_path):
    text = f'<mujoco><include file="{biped(tmp_path)["mjcf"]}"/></mujoco>'
    stored = {"format": 3, "of": "a.xml", "packed": base64.b64encode(zlib.compress(text.encode())).decode()}
    with pytest.raises(arena.DohyoError, match="names a file in <include>"):
        robot_model({"mjcf": "a.xml", "stored": stored})
