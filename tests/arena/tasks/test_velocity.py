import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.mdp.world import Step
from arena.utils import frames
from tests.robots import stool

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def task():
    return arena.make("velocity", "native", pose_noise=0, gait_period=1.0, step_height=0.08)


@pytest.fixture(scope="module")
def judge(task):
    """Judges the body in its stance, facing +Y, with that command and that velocity in the world."""

    @jax.jit
    def read(command, velocity, steps):
        physics = task.stand_at(KEY, jnp.zeros((1, 2)), jnp.array([np.pi / 2]))
        physics = physics.replace(qvel=physics.qvel.at[np.array([0, 1, 5])].set(velocity))
        now = task.first_moment(KEY)
        world = now.world.replace(physics=physics, steps=steps, memory=now.world.memory.replace(command=command[None]))
        now = now.replace(world=world, players=task.players(physics)._replace(feet_down=jnp.array([[True, False]])))
        step = Step(now, now, jnp.zeros(1), jnp.array(False))
        terms = {name: getattr(task, f"reward_{name}")(step)[0] for name in ("foot_contacts", "foot_heights")}
        return task.metrics(now) | terms | {"phase": task.features(now)[-1].values[0]}

    return lambda command, velocity=(0, 0, 0), steps=0: read(np.float32(command), np.float32(velocity), steps)


def test_commands_fill_their_ranges_and_some_are_zero(task):
    draw = jax.jit(jax.vmap(lambda key: task.first_moment(key).world.memory.command[0]))
    commands = np.asarray(draw(jax.random.split(KEY, 2000)))
    np.testing.assert_allclose([commands.min(axis=0), commands.max(axis=0)], [[-0.5, -0.5, -1], [1, 0.5, 1]], atol=0.01)
    assert (frames.length(commands) == 0).mean() == pytest.approx(0.1, abs=0.02)


def test_errors_are_measured_in_the_heading_frame(judge):
    found = judge(command=(1, 0.5, 1), velocity=(-0.2, 0.6, 0.25))
    assert (found["velocity_error"], found["turning_error"]) == pytest.approx((0.5, 0.75), abs=1e-5)


def test_the_clock_lifts_the_left_foot_first_and_then_the_right(task, judge):
    assert [foot.name for foot in task.joint_layout.feet] == ["right_foot", "left_foot"]
    left, right, between = (judge((1, 0, 0), steps=steps) for steps in (15, 40, 28))
    assert [each["foot_contacts"] for each in (left, right, between)] == [1, 0, 0.5]
    assert (left["foot_heights"], between["foot_heights"]) == pytest.approx((np.exp(-1), 1), 0.03)
    np.testing.assert_allclose(left["phase"] + right["phase"], 0, atol=1e-5)


def test_an_action_of_zero_lifts_each_foot_by_about_the_step_height(task):
    robot = task.joint_layout.robot_models[0]
    for lift, raised, other in zip(task.lifts, ("left_foot", "right_foot"), ("right_foot", "left_foot"), strict=True):
        before, after = robot.posed(robot.rest), robot.posed(robot.rest + lift)
        np.testing.assert_allclose(after.body(raised).xpos - before.body(raised).xpos, [0, 0, 0.08], atol=0.025)
        np.testing.assert_allclose(after.body(other).xpos, before.body(other).xpos, atol=1e-6)


def test_the_gaits_rewards_need_two_feet(tmp_path):
    with pytest.raises(arena.DohyoError, match="two feet, and the robot has 3"):
        arena.make("velocity", "native", robot=stool(tmp_path) | {"feet": "sole_L,sole_R,shell"})
