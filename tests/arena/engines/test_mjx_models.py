"""Sensors and shapes that a task or a robot brings to the engines `mjx` and `warp`."""

import importlib.util

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.body import HumanoidSpec
from arena.bodies.joint_layout import JointLayout
from arena.bodies.robots import RobotSettings
from arena.engines import Physics, make_engine, polytopes
from arena.engines._mjx import mjx
from arena.engines.timing import standing
from arena.scene.scene import NET_FORCE, PhysicsSettings, Scene, sense_contacts
from tests.robots import biped, stool

OBJECT = mujoco.mjtObj
needs_warp = pytest.mark.skipif(not importlib.util.find_spec("warp"), reason="the warp extra isn't installed")
SENSED = {
    (OBJECT.mjOBJ_SITE, "0/imu"): "accelerometer velocimeter gyro magnetometer framepos framequat"
    " framexaxis frameyaxis framezaxis framelinvel frameangvel framelinacc frameangacc",
    (OBJECT.mjOBJ_SITE, "0/skin"): "touch force torque",
    (OBJECT.mjOBJ_JOINT, "0/L"): "jointpos jointvel jointactfrc",
    (OBJECT.mjOBJ_JOINT, "0/ankle_L"): "ballquat ballangvel",
    (OBJECT.mjOBJ_TENDON, "cord"): "tendonpos tendonvel",
    (OBJECT.mjOBJ_ACTUATOR, "0/L"): "actuatorpos actuatorvel actuatorfrc",
    (OBJECT.mjOBJ_BODY, "0/trunk"): "subtreecom subtreelinvel subtreeangmom",
}


def add_sensor(spec, kind, where=(OBJECT.mjOBJ_UNKNOWN, ""), **fields):
    sensor = getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}")
    spec.add_sensor(name=f"my {kind}", type=sensor, objtype=where[0], objname=where[1], **fields)


def stool_scene(folder, decorate=lambda spec: None, **physics):
    settings = stool(folder, ('type="mesh" mesh="shell"', 'size="0.1"')) | {"self_collision": False}
    return Scene(JointLayout([0], HumanoidSpec(), RobotSettings.parse(settings)), PhysicsSettings(**physics), decorate)


def one_step(engine, scene, qpos):
    qvel = np.random.default_rng(0).uniform(-0.3, 0.3, scene.model.nv)
    physics = Physics.at(scene, jnp.array(qpos, jnp.float32), jnp.array(qvel, jnp.float32))
    return jax.jit(make_engine(engine, scene, 1).step)(physics, jnp.full(scene.model.nu, 0.1))


def every_sensor(spec):
    sole = spec.geom("0/sole_L").parent
    sole.joints[0].name = "0/ankle_L"
    sole.add_site(name="0/skin", size=(0.3, 0.3, 0.3))
    spec.add_tendon(name="cord").wrap_joint("0/L", 2.0)
    for index, (where, kinds) in enumerate(SENSED.items()):
        for kind in kinds.split():
            add_sensor(spec, kind, where)
        anything, foot = (OBJECT.mjOBJ_UNKNOWN, ""), (OBJECT.mjOBJ_GEOM, "0/sole_L")
        sense_contacts(spec, f"between {index}", foot, anything, *[NET_FORCE] * (index % 2))


@pytest.mark.parametrize(
    "engine",
    [
        pytest.param("mjx", marks=pytest.mark.xdist_group("mjx")),
        pytest.param("warp", marks=[needs_warp, pytest.mark.xdist_group("warp")]),
    ],
)
def test_a_task_s_own_sensors_read_as_they_do_in_mujoco(tmp_path, engine):
    if engine == "warp":
        importlib.import_module("warp").config.optimization_level = 0
    scene = stool_scene(tmp_path, every_sensor)
    qpos = np.r_[0.5, 0.2, 0.329, scene.model.qpos0[3:]]
    expected, actual = (np.asarray(one_step(name, scene, qpos).contacts) for name in ("native", engine))
    for sensor in map(scene.model.sensor, range(scene.model.nsensor)):
        ours, theirs = (each[sensor.adr[0] :][: sensor.dim[0]] for each in (actual, expected))
        assert np.abs(theirs).max() > 0, sensor.name
        np.testing.assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max(), err_msg=sensor.name)


IMU, FLOOR = (OBJECT.mjOBJ_SITE, "0/imu"), (OBJECT.mjOBJ_GEOM, "floor")
WARP = {"marks": needs_warp}


@pytest.mark.parametrize(
    ("engine", "kind", "fields", "reason"),
    [
        ("mjx", "jointlimitpos", {"where": (OBJECT.mjOBJ_JOINT, "0/L")}, "no jointlimitpos sensors"),
        ("mjx", "contact", {"where": FLOOR, "intprm": (1 << 4, 0, 1)}, "one count or one net force"),
        ("mjx", "contact", {"where": FLOOR, "intprm": (1, 0, 3)}, "one count or one net force"),
        ("mjx", "contact", {"where": IMU, "intprm": (1, 0, 1)}, "between geoms, bodies or subtrees"),
        ("mjx", "clock", {}, "no clock sensors"),
        pytest.param("warp", "clock", {}, "no clock sensors", **WARP),
        pytest.param("warp", "gyro", {"where": IMU, "nsample": 4, "delay": 0.01}, "a delay", **WARP),
    ],
)
def test_a_sensor_that_an_engine_would_misread_is_refused_by_name(tmp_path, engine, kind, fields, reason):
    scene = stool_scene(tmp_path, lambda spec: add_sensor(spec, kind, **fields))
    with pytest.raises(arena.DohyoError, match=f"{engine} can't read the sensor 'my {kind}'.*{reason}"):
        make_engine(engine, scene, 1)


@pytest.mark.parametrize(
    ("shape", "tolerance"),
    [
        ('type="cylinder" size="0.1 0.2" euler="20 30 0" pos="0.1 0 0"', 0.002),
        ('type="cylinder" size="0.1" fromto="0 0 0 0.1 0.2 0.3"', 0.002),
        ('type="ellipsoid" size="0.1 0.15 0.2" euler="20 30 0"', 0.014),
    ],
)
def test_a_round_geom_that_meets_a_box_keeps_its_shape_and_inertia_as_a_mesh(warnings, shape, tolerance):
    boxes = "".join(f'<geom type="box" size="0.3 0.3 0.3" pos="{p}"/>' for p in ("1 0 0", "0 -1 0", "0 0.4 1"))
    wheel = f'<body name="wheel"><freejoint/><frame pos="0 0.1 0" euler="0 0 40"><geom {shape}/></frame></body>'
    spec = mujoco.MjSpec.from_string(f"<mujoco><worldbody>{boxes}{wheel}</worldbody></mujoco>")
    exact, model = spec.copy().compile(), polytopes.compile_for_mjx(spec)

    def gaps(model):
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
        return [mujoco.mj_geomDistance(model, data, box, 3, 2, None) for box in range(3)]

    assert model.geom_type[3] == mujoco.mjtGeom.mjGEOM_MESH
    np.testing.assert_allclose(gaps(model), gaps(exact), atol=tolerance)
    np.testing.assert_allclose(model.body_inertia, exact.body_inertia)
    assert "uses convex meshes for those of wheel" in warnings.text


CYLINDER = ('type="sphere" size="0.06"', 'type="cylinder" size="0.06 0.06"')


@pytest.mark.parametrize(("self_collision", "shape"), [(True, "mjGEOM_MESH"), (False, "mjGEOM_CYLINDER")])
def test_mjx_replaces_a_robot_s_cylinder_only_if_it_can_meet_a_box(tmp_path, self_collision, shape):
    task = arena.make("stand", engine="mjx", robot=biped(tmp_path, CYLINDER) | {"self_collision": self_collision})
    head = task.scene.model.geom("0/head_geom")
    assert (mujoco.mjtGeom(task.engine.model.geom_type[head.id]).name, head.type) == (shape, 5)


def test_a_box_lands_on_a_cylinder_on_mjx_as_it_does_in_mujoco(tmp_path):
    def add_crate_on_a_drum(spec):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=(0.2, 0.3, 0), pos=(-3, 0, 0.3), contype=0)
        crate = spec.worldbody.add_body(name="crate", pos=(-3, 0, 0.6499))
        crate.add_freejoint()
        crate.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.05, 0.05, 0.05))

    scene = stool_scene(tmp_path, add_crate_on_a_drum)
    expected, actual = (one_step(engine, scene, scene.model.qpos0) for engine in ("native", "mjx"))
    assert abs(expected.qvel[-4]) < 0.1  # With nothing under it, the crate would gain 0.33 m/s.
    assert actual.qvel[-4] == pytest.approx(float(expected.qvel[-4]), abs=0.05)
    np.testing.assert_allclose(actual.qpos[-7:-4], expected.qpos[-7:-4], atol=2e-3)


def test_mjx_flags_a_full_group_of_contacts_while_another_condim_has_room(tmp_path):
    def add_tray_and_wall(spec):
        tray = spec.worldbody.add_body(name="tray", pos=(-3, 0, 0.049))
        tray.add_freejoint()
        for index in range(16):  # The scene has 12 slots.
            tray.add_geom(size=(0.05, 0, 0), pos=(index // 4 / 5, index % 4 / 5, 0), contype=0, conaffinity=1)
        spec.worldbody.add_geom(size=(0.1, 0, 0), pos=(0, 9, 0), conaffinity=0, condim=1, priority=1)

    scene = stool_scene(tmp_path, add_tray_and_wall)
    step, rest = jax.jit(make_engine("mjx", scene, 1).step), jnp.zeros(scene.model.nv)
    for height, expected in ((0.049, True), (1.0, False)):
        qpos = jnp.array(scene.model.qpos0, jnp.float32).at[-5].set(height)
        assert step(Physics.at(scene, qpos, rest), jnp.zeros(scene.model.nu)).overflow == expected


def test_mjx_with_a_tpu_s_sparse_matrices_and_conjugate_gradients_agrees_with_mujoco(tmp_path):
    scene = stool_scene(tmp_path, jacobian="sparse", solver="cg", solver_iterations=50)
    model = make_engine("mjx", scene, 1).model
    assert (mjx.is_sparse(model), model.opt.solver) == (True, mujoco.mjtSolver.mjSOL_CG)
    qpos = np.r_[0, 0, 0.329, scene.model.qpos0[3:]]
    expected, actual = one_step("native", stool_scene(tmp_path), qpos), one_step("mjx", scene, qpos)
    assert expected.contacts.any()
    np.testing.assert_allclose(actual.qpos, expected.qpos, atol=2e-3)


def test_soccer_can_be_dense_and_simd_refuses_another_solver():
    assert mjx.is_sparse(arena.make("soccer", "native").scene.model)
    assert not mjx.is_sparse(arena.make("soccer", "native", physics={"jacobian": "dense"}).scene.model)
    with pytest.raises(arena.DohyoError, match="simd can't run the option solver"):
        arena.make("stand", "simd", physics={"solver": "cg"})


@needs_warp
def test_warp_takes_its_graph_mode_and_refuses_what_it_can_t_do(tmp_path, monkeypatch):
    staged = stool_scene(tmp_path, graph_mode="warp_staged")
    with pytest.raises(arena.DohyoError, match="CUDA graphs, which a CPU lacks"):
        make_engine("warp", staged, 1)
    with pytest.raises(arena.DohyoError, match=r"dense Jacobian with .* degrees of freedom"):
        arena.make("sumo", "warp", body="full", physics={"jacobian": "dense"})
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert make_engine("warp", staged, 1).model.opt._impl.graph_mode.name == "WARP_STAGED"


@needs_warp
def test_warp_makes_its_buffers_once_for_each_control_step(tmp_path):
    scene = stool_scene(tmp_path)
    engine = make_engine("warp", scene, 1000)
    slots = len(engine._blank()._impl.contact__dist)
    traced = jax.make_jaxpr(engine.step)(standing(scene), jnp.zeros(scene.model.nu))
    (substeps,) = (equation.params["jaxpr"] for equation in traced.eqns if equation.primitive.name == "scan")

    def fills(program):
        filled = [each.params["shape"] for each in program.eqns if each.primitive.name == "broadcast_in_dim"]
        return sum(slots in shape for shape in filled)

    assert fills(traced) > fills(substeps) == 0
