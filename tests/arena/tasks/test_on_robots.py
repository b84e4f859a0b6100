import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena.mdp.safety import contacts
from arena.mdp.world import Step
from arena.wrappers.motion import MotionObservations
from selfplay.evaluation.poses import judge_for
from tests.robots import HUMANOID, stool

KEY = jax.random.key(0)


@pytest.mark.parametrize("name", ["deepmimic", "ase"])
def test_a_robot_whose_actuators_are_in_another_order_imitates_a_clip(name):
    task = arena.make(name, "native", robot=HUMANOID, motion="generated:walk")
    assert not (np.diff(task.joint_layout.angle_columns) == 1).all()
    styled = MotionObservations(task, window=1)

    @jax.jit
    def start():
        state = styled.reset(KEY)
        moved = styled.set_physics(state, state.world.physics)
        return state, moved.obs["motion"][0], task.players(state.world.physics), task.reference(state.world)

    state, seen, players, reference = start()
    np.testing.assert_allclose(players.joint_angles, reference.qpos[:, 7:], atol=1e-6)
    np.testing.assert_allclose(seen, state.obs["motion"][0], atol=0.02)
    assert styled.spaces.style.mirror is not None
    assert jax.eval_shape(styled.spaces.style.example, KEY)[1].shape == (21,)
    judge = judge_for(task)
    worlds = jax.tree.map(lambda leaf: leaf[None], state.replace(world=state.world.plain, truncated=jnp.array(True)))
    judge(np.zeros(1, int), worlds, worlds)
    assert judge.errors < 0.01


def test_safety_is_measured_between_a_robot_and_another_body():
    task = arena.make("sumo", "native", rival=HUMANOID, safety={"measured": True})
    model = task.scene.model
    physics = task.stand_at(KEY, jnp.array([[0.0, 0], [0.9, 0.3]]), jnp.array([0.0, 2.0]))
    data = mujoco.MjData(model)
    data.qpos = physics.qpos
    mujoco.mj_kinematics(model, data)
    one, other = (np.flatnonzero(model.body_treeid[model.geom_bodyid] == tree) for tree in (0, 1))
    gap = min(mujoco.mj_geomDistance(model, data, a, b, 10, None) for a in one for b in other)
    gaps = jax.jit(lambda: contacts.gaps(task.scene, task.prop_shapes(physics), physics))()
    np.testing.assert_allclose(gaps, [gap, gap], atol=1e-4)
    readings = jax.jit(lambda state: task.safety(state, state))(jax.jit(task.reset)(KEY))
    assert all(np.isfinite(value).all() and not violated.any() for value, violated in readings.values())


def test_the_errand_takes_a_robot_with_passive_joints(tmp_path):
    task = arena.make("errand", "native", robot=stool(tmp_path))
    assert task.scene.model.sensor("0/trunk/force/bystander").dim == 3


def test_a_presets_torque_demand_includes_its_damping(menagerie):
    task = arena.make("stand", "native", robot=menagerie("g1"))
    now = jax.jit(task.first_moment)(KEY)
    physics = now.world.physics.replace(qvel=now.world.physics.qvel + 0.5)
    now = now.replace(players=task.players(physics))
    data = mujoco.MjData(task.scene.model)
    data.qpos, data.qvel, data.ctrl = physics.qpos, physics.qvel, task.scene.stance
    mujoco.mj_forward(task.scene.model, data)
    asked, _ = task.servo_torques(Step(now, now, jnp.zeros(1), jnp.array(False)), now)
    np.testing.assert_allclose(asked[0], data.actuator_force, atol=1e-4)
