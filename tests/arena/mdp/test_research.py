"""Setting a world's physics, drawing it, and differentiating its step."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.mdp import pictures
from tests.arena.engines.simd.test_engine import BIPED


def lifted(physics):
    return physics.replace(qpos=physics.qpos.at[2].add(0.5))


@pytest.fixture(scope="module")
def sumo():
    task = arena.make("sumo", "native")
    return task, jax.jit(task.reset)(jax.random.key(0))


def test_a_state_that_is_set_is_observed_and_stepped_from():
    task = arena.AutoReset(arena.make("stand", "native", observations={"history": 2}))
    action = jnp.zeros((1, task.action_size))
    step, put = jax.jit(task.step), jax.jit(task.set_physics)
    before = step(jax.jit(task.reset)(jax.random.key(0)), action)
    physics = task.get_physics(before)
    same, after = put(before, physics), put(before, lifted(physics))
    present = [index for index, name in enumerate(task.spaces.features) if not name.startswith("past")]
    np.testing.assert_allclose(same.obs["state"][0, present], before.obs["state"][0, present], atol=1e-6)
    heights = task.spaces.read(after.obs, ["height", "past1.height"])
    np.testing.assert_allclose(heights, physics.qpos[2] + 0.5, atol=1e-6)
    assert (after.world.steps, after.episode_length) == (1, 1)
    assert task.get_physics(step(after, action)).qpos[2] > physics.qpos[2] + 0.4


def test_wrappers_observe_the_state_that_is_set():
    task = arena.MotionObservations(arena.make("stand", "native"), "generated:walk")
    with arena.PixelObservations(task, (32, 32)) as task:

        def both(key):
            before = task.reset(key)
            physics = task.get_physics(before)
            return before, task.set_physics(before, physics), task.set_physics(before, lifted(physics))

        before, same, after = jax.jit(both)(jax.random.key(0))
    assert jax.tree.structure(after) == jax.tree.structure(before)
    for key in ("state", "motion", "rgb"):
        np.testing.assert_allclose(same.obs[key], before.obs[key], atol=1e-6)
        assert (after.obs[key] != before.obs[key]).any()


def test_what_can_t_be_set_or_drawn_is_explained(sumo):
    class Doubled(arena.Wrapper):
        def reset(self, key):
            return jax.tree.map(lambda x: 2 * x, self.task.reset(key))

    task, state = sumo
    physics = task.get_physics(state)
    batch = jax.tree.map(lambda leaf: leaf[None], state)
    for call, message in (
        (lambda: task.set_physics(state, physics.qpos), "takes an arena.Physics"),
        (
            lambda: task.set_physics(state, physics.replace(qvel=np.zeros(3))),
            r"physics.qvel changes from float32\[54\]",
        ),
        (lambda: task.set_physics(batch, task.get_physics(batch)), "use jax.vmap"),
        (lambda: Doubled(task).set_physics(state, physics), "Doubled doesn't define set_physics"),
        (lambda: task.render(batch), "draws one world"),
        (lambda: jax.jit(task.render)(state), "outside jit"),
        (lambda: task.render(state, "0,100"), "Choose from side, behind, top"),
        (lambda: arena.Task(arena.TaskSettings()).render(state), "has no scene"),
    ):
        with pytest.raises(arena.DohyoError, match=message):
            call()


def test_a_picture_shows_the_state_from_the_chosen_side_and_its_camera_ends_with_the_task(sumo):
    task = arena.AutoReset(arena.make("sumo", "native"))
    physics = jax.jit(sumo[0].stand_at)(jax.random.key(0), jnp.array([[-1.0, 0], [1, 0]]), jnp.zeros(2))
    state = jax.jit(sumo[0].set_physics)(sumo[1], physics)

    def red_minus_blue(camera):
        picture = task.render(state, camera, (96, 64))
        assert (picture.shape, picture.dtype) == ((64, 96, 3), np.uint8)
        red, green, blue = np.unstack(picture.astype(int), axis=-1)
        return np.nonzero(red > 2.5 * green + 20)[1].mean() - np.nonzero(blue > 2 * red + 40)[1].mean()

    assert red_minus_blue("Top") < -10
    assert red_minus_blue("270, -20, 5") > 10
    process = pictures._cameras[task.scene].camera._process
    task = None
    gc.collect()
    assert process.poll() is not None


def test_the_gradient_of_a_step_is_what_finite_differences_give():
    task = arena.make("walk", "simd", robot=BIPED, physics={"substeps": 2}, pose_noise=0, shove_speed=0)
    start = jax.jit(task.reset)(jax.random.key(0))
    physics = task.get_physics(start)
    shapes = (1, task.action_size), physics.qvel.shape, start.obs["state"].shape
    by_action, by_velocity, weights = (np.float32(np.random.default_rng(0).normal(size=shape)) for shape in shapes)

    def score(distances, height):
        moved = physics.replace(qpos=physics.qpos.at[2].add(height), qvel=physics.qvel + distances[1] * by_velocity)
        state = task.step(task.set_physics(start, moved), 0.1 + distances[0] * by_action)
        return state.reward[0] + jnp.vdot(state.obs["state"], weights), task.get_physics(state).contacts.any()

    slopes = jax.jit(jax.vmap(jax.value_and_grad(score, has_aux=True), (0, None)))
    steps = np.float32([[0, 0], [2e-3, 0], [0, 2e-3], [-2e-3, 0], [0, -2e-3]])
    for height, tolerance in ((0.5, 0.01), (-0.004, 0.05)):
        (values, touches), gradients = slopes(steps, height)
        assert touches[0] == (height < 0)
        assert np.abs(gradients[0]).min() > 0.1
        np.testing.assert_allclose(gradients[0], (values[1:3] - values[3:]) / 4e-3, rtol=tolerance)
