import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.robots import RobotSettings
from arena.engines.simd.support import find_unsupported
from tests.robots import biped, stool

BOX_FOOT = 'type="box" size="0.1 0.04 0.015"'
WEDGE = " ".join(f"{x} {y} {z}" for x, z in ((-0.1, -0.015), (0.1, -0.015), (-0.05, 0.03)) for y in (-0.04, 0.04))
MESH_FEET = [
    (BOX_FOOT, 'type="mesh" mesh="foot"'),
    ("<default>", f'<asset><mesh name="foot" vertex="{WEDGE}"/></asset><default>'),
]


def fitted(settings):
    return RobotSettings.parse(settings | {"capsules": True}).robot_model()


@pytest.mark.parametrize(
    ("edits", "feet"),
    [([], "left_foot,right_foot"), (MESH_FEET, "left_foot,right_foot"), ([], "left_foot_geom,right_foot_geom")],
    ids=["boxes", "meshes", "feet named by geom"],
)
def test_a_fitted_foot_stands_flat_on_the_corners_of_its_sole(tmp_path, edits, feet):
    task = arena.make("stand", engine="native", robot=biped(tmp_path, *edits) | {"feet": feet, "capsules": True})
    robot, model = task.joint_layout.robot_models[0], task.scene.model
    assert (robot.height, robot.model.body_mass.sum(), robot.is_symmetric) == pytest.approx((0.62, 13.2, True))
    assert find_unsupported(model) is None
    data = mujoco.MjData(model)
    data.qpos[2] = 0.62 - 1e-4
    mujoco.mj_forward(model, data)
    assert data.contact.dist == pytest.approx([-1e-4] * 8, abs=1e-5)
    assert data.sensor(f"0/{robot.feet[0].sensor}").data[0] == 4
    left = data.contact.pos[data.contact.pos[:, 1] > 0]
    assert np.ptp(left[:, :2], axis=0) == pytest.approx([0.18, 0.06], abs=1e-3)


@pytest.mark.parametrize("shape", ['type="cylinder" size="0.03 0.11"', 'type="ellipsoid" size="0.03 0.03 0.11"'])
def test_a_long_shape_becomes_a_capsule_of_its_size_and_is_still_drawn(tmp_path, shape):
    model = fitted(biped(tmp_path, ('type="capsule" size="0.03 0.08"', shape))).model
    capsule = model.geom("left_shin_geom capsule 0")
    assert (*capsule.size[:2], *capsule.pos) == pytest.approx((0.03, 0.08, 0, 0, -0.12), abs=1e-6)
    assert (capsule.group[0], model.geom("left_shin_geom").group[0], model.geom("left_shin_geom").contype[0]) == (
        3,
        0,
        0,
    )


def test_a_pair_passes_to_the_capsules_and_parts_that_overlap_do_not_push_each_other(tmp_path):
    pair = ("<actuator>", '<contact><pair geom1="left_foot_geom" geom2="right_foot_geom"/></contact><actuator>')
    robot = fitted(biped(tmp_path, pair, ('size="0.07 0.1 0.13"', 'size="0.12 0.12 0.3"')))
    data = robot.posed(robot.rest)
    mujoco.mj_collision(robot.model, data)
    assert (robot.model.npair, data.ncon) == (4, 0)


def test_a_mesh_trunk_is_replaced(tmp_path):
    robot = fitted(stool(tmp_path))
    assert set(robot.model.geom_type[robot.solids]) == {mujoco.mjtGeom.mjGEOM_CAPSULE.value}
