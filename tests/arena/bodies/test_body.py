import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.joint_layout import JointLayout
from arena.scene.scene import PhysicsSettings, Scene


def scene(body="quick", teams=(0, 1)):
    return Scene(JointLayout(teams, arena.BODIES[body]), PhysicsSettings())


@pytest.mark.parametrize(("body", "axes"), [("full", 28), ("quick", 21)])
def test_every_player_has_the_same_joints_and_actuators_in_the_same_order(body, axes):
    names = [axis.name for axis in arena.BODIES[body].axes]
    assert len(names) == axes
    for teams in [(0,), (0, 1), (0, 0, 0, 1, 1, 1)]:
        model, players = scene(body, teams).model, range(len(teams))
        assert [model.actuator(i).name for i in range(model.nu)] == [f"{p}/{n}" for p in players for n in names]
        assert [model.joint(i).name for i in range(model.njnt)] == [
            f"{p}/{n}" for p in players for n in ["root", *names]
        ]


def test_proportions_are_those_of_motion_capture():
    made = scene("full", (0,))
    assert made.model.nbody == 1 + 15
    assert 45 <= made.model.body_mass.sum() <= 50
    assert made.joint_layout.robot_models[0].resting_heights(np.zeros((1, 28)))[0] == pytest.approx(0.88, abs=0.005)


def test_lengths_masses_gains_and_locks_are_settings():
    body = {"lengths": {"thigh": 0.5}, "masses": {"head": 5}, "gains": {"knee": 123}, "locked": "left_elbow,neck"}
    task = arena.make("stand", engine="native", body=body)
    model = task.scene.model
    assert model.body("0/left_shin").pos[2] == -0.5
    assert model.body("0/head").mass == 5
    assert model.actuator("0/right_knee").gainprm[0] == 123
    assert task.action_size == 28 - 4
    assert task.spaces.action_mirror is None


def touching(made, **angles):
    data = mujoco.MjData(made.model)
    data.qpos[2] = 2.0
    for name, angle in angles.items():
        data.joint(f"0/{name}").qpos = angle
    mujoco.mj_forward(made.model, data)
    return {frozenset(made.model.body(made.model.geom_bodyid[g]).name for g in c.geom) for c in data.contact}


def test_legs_collide_with_each_other():
    alone = scene(teams=(0,))
    assert not touching(alone)
    assert {"0/left_shin", "0/right_shin"} in touching(alone, left_hip_x=-0.15, right_hip_x=-0.15)


def test_every_part_collides_with_the_floor_and_with_every_part_of_other_players():
    model = scene(teams=(0, 0, 0, 1, 1, 1)).model
    can = (model.geom_contype[:, None] & model.geom_conaffinity[None]) > 0
    owner = model.body_rootid[model.geom_bodyid]
    assert (can | can.T)[owner[:, None] != owner[None]].all()
