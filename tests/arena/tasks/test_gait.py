import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
import selfplay
from arena.mdp.world import Step
from arena.tasks.locomotion import gait
from tests.robots import HUMANOID

KEY = jax.random.key(0)
REWARDS = selfplay.shipped_config("walk").task.rewards.to_dict()


@pytest.fixture(scope="module")
def task():
    return arena.make("walk", "native", rewards=REWARDS)


@pytest.fixture(scope="module")
def now(task):
    return jax.jit(task.first_moment)(KEY)


def posed(task, now, **angles):
    row = [angles.get(joint.name, 0.0) for joint in task.joint_layout.joints]
    return now.players._replace(joint_angles=jnp.array([row]))


def test_an_arm_should_swing_back_as_its_own_leg_swings_forward(task, now):
    def error(**angles):
        return gait.arm_error(task.joint_layout, posed(task, now, **angles))[0]

    left_leg_ahead = {"left_hip_y": -0.4, "right_hip_y": 0.2}
    assert error(**left_leg_ahead, left_shoulder_y=0.2, right_shoulder_y=-0.4) == pytest.approx(0, abs=1e-6)
    assert error(**left_leg_ahead, left_shoulder_y=-0.4, right_shoulder_y=0.2) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("is_down", "lead_time", "expected"), [(True, 0.2, 0.5), (True, -3.0, 0.5), (True, 0.6, 0), (False, 0.2, 0)]
)
def test_a_stride_pays_only_with_a_foot_down_and_legs_that_take_turns(task, now, is_down, lead_time, expected):
    memory = now.memory.replace(target=jnp.array([[3.0, 0.0]]), lead_time=jnp.array([lead_time]))
    before = now.replace(world=now.world.replace(memory=memory))
    players = posed(task, now, left_hip_y=-0.35)._replace(
        position=now.players.position.at[0, 0].add(1.8 * task.dt), feet_down=jnp.array([[is_down, False]])
    )
    step = Step(before, before.replace(players=players), jnp.zeros(1), jnp.array(False))
    assert task.reward_stride(step)[0] == pytest.approx(expected, rel=1e-4)


def test_the_recipe_gives_a_robot_the_plain_tasks_reward():
    def reward(**settings):
        task = arena.make("walk", "native", robot=HUMANOID, **settings)
        return jax.jit(lambda: task.step(task.reset(KEY), jnp.full((1, task.action_size), 0.3)).reward)()

    np.testing.assert_allclose(reward(rewards=REWARDS), reward(), rtol=1e-6)


@pytest.mark.parametrize("body", ["full", {"locked": ["shoulder", "left_knee", "right_hip_y"]}])
def test_the_recipes_terms_suit_any_set_of_joints(body):
    task = arena.make("walk", "native", body=body, rewards=REWARDS)
    assert jax.eval_shape(task.reset, KEY).reward_terms.keys() >= {"upright_posture", "arm_swing", "stride"}


def test_the_shipped_walker_is_upright_and_swings_its_arms_against_its_legs():
    task = arena.make("walk", "native")
    poses = []
    walker = selfplay.load_player("pretrained:walk", task)
    played = selfplay.play(task, walker, episodes=8, watcher=lambda *step: poses.append(step[2].world.physics.qpos))
    assert played.report()["success_rate"] == 1
    rows = np.concatenate(poses[30:])
    angles = dict(zip((joint.name for joint in task.joint_layout.joints), rows[:, 7:].T, strict=True))
    assert rows[:, 2].mean() > 0.79  # The first version's pelvis is at 0.74 m.
    assert abs(angles["abdomen_y"].mean()) < 0.15
    assert angles["left_shoulder_y"].std() > 0.15
    assert np.corrcoef(angles["left_shoulder_y"], angles["left_hip_y"])[0, 1] < -0.7
