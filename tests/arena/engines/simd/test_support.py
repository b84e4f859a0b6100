import logging

import mujoco
import pytest

import arena
from arena.engines.simd.support import find_unsupported
from arena.mdp.humanoid import HumanoidTask
from tests import robots

SCENE = """
<mujoco>
  <option><flag eulerdamp="disable"/></option>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="trunk">
      <joint name="root" type="free"/><geom name="belly" size="0.1"/><site name="spot"/>
      <body name="leg"><joint name="hip" range="-1 1"/><geom name="shin" type="capsule" size="0.1 0.1"/></body>
    </body>
    <body name="toy"><freejoint/><geom name="ball" size="0.1"/></body>
  </worldbody>
  <actuator><motor name="drive" joint="hip"/></actuator>
</mujoco>
"""


def added(text):
    return "</mujoco>", f"{text}</mujoco>"


def test_the_plain_scene_is_covered():
    assert find_unsupported(mujoco.MjModel.from_xml_string(SCENE)) is None


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (('type="capsule"', 'type="cylinder"'), "the cylinder 'shin' of the body 'leg'"),
        (('type="capsule" size="0.1', 'type="box" size="0.1 0.1'), "'ball' of the body 'toy' and the box 'shin'"),
        (('name="ball"', 'name="ball" condim="6"'), "condim 6 between the plane 'floor'"),
        (('name="ball"', 'name="ball" margin="0.01"'), "the geom 'ball', which has a margin"),
        (('name="hip" range="-1 1"', 'name="hip" range="0 1" type="ball"'), "the joint 'hip', which is a ball joint"),
        (('name="hip"', 'name="hip" damping="1 2"'), "the joint 'hip', which has a nonlinear"),
        (('name="hip"', 'name="hip" margin="2"'), "the joint 'hip', which is at both limits"),
        (('name="root"', 'name="root" stiffness="1"'), "the joint 'root', which is a free joint with a spring"),
        (('name="leg"', 'name="leg" gravcomp="1"'), "the body 'leg', which has gravcomp"),
        (('"toy"><freejoint/>', '"toy" mocap="true">'), "the body 'toy', which is a mocap body"),
        (('joint="hip"/>', 'joint="root"/>'), "the actuator 'drive', which drives no hinge"),
        (("<motor", '<general dyntype="filter"'), "the actuator 'drive', which has a state"),
        (("<motor", '<general gaintype="affine"'), "the actuator 'drive', which is no motor"),
        (("<motor", '<motor damping="1"'), "the actuator 'drive', which has its own damping"),
        (("<option>", '<option cone="elliptic">'), "the option cone"),
        (("<option>", '<option viscosity="1">'), "the option viscosity"),
        (('eulerdamp="disable"', 'eulerdamp="disable" gravity="disable"'), "option flags"),
        (added('<tendon><fixed name="cord"><joint joint="hip" coef="1"/></fixed></tendon>'), "the tendon 'cord'"),
        (added('<equality><weld name="glue" body1="toy"/></equality>'), "the equality 'glue'"),
        (added('<sensor><gyro name="imu" site="spot"/></sensor>'), "the sensor 'imu', which is no contact sensor"),
        (added('<sensor><contact name="where" data="pos"/></sensor>'), "the sensor 'where', which reads"),
        (added('<sensor><contact name="near" site="spot"/></sensor>'), "the sensor 'near', which matches"),
        (added('<contact><pair name="skate" geom1="ball" geom2="floor" friction="1 2"/></contact>'), "pair 'skate'"),
    ],
)
def test_what_is_not_covered_is_named(edit, expected):
    assert expected in find_unsupported(mujoco.MjModel.from_xml_string(SCENE.replace(*edit)))


def test_simd_refuses_a_robot_that_auto_runs_on_native(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("dohyo"), "handlers", [caplog.handler])
    arena.engines.choice._explain_fallback.cache_clear()
    robot = robots.stool(tmp_path)
    with pytest.raises(arena.DohyoError, match=r"simd can't run the joint '0/.*ball joint.*engine native"):
        arena.make("walk", "simd", robot=robot)
    assert arena.make("walk", robot=robot).engine_name == "native"
    assert "native, because simd can't run the joint '0/" in caplog.text


SHIPPED = [
    name
    for name in arena.TASKS
    if arena.TASKS[name].__module__.startswith("arena.") and issubclass(arena.TASKS[name], HumanoidTask)
]


@pytest.mark.parametrize("name", SHIPPED)
def test_auto_picks_simd_for_every_shipped_task(name):
    assert arena.make(name).engine_name == "simd"


@pytest.mark.parametrize(("worlds", "expected"), [(1, "native"), (64, "native"), (65, "simd")])
def test_auto_leaves_a_few_worlds_to_native(worlds, expected):
    assert arena.make("stand", max_worlds=worlds).engine_name == expected
