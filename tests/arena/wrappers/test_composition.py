import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from agents import Controller, Stacked
from arena.mdp.commands import MOVES
from arena.mdp.world import World
from selfplay.store.players import load_trained

KEY = jax.random.key(0)
CLIP = "generated:walk"


@pytest.fixture(scope="module")
def walk():
    return arena.make("walk", engine="native", seconds=0.07)


def test_a_wrapper_forwards_every_member_of_a_task(walk):
    wrapped = arena.Wrapper(arena.Wrapper(walk))
    members = {*vars(arena.Task), *arena.Task.__annotations__, "settings"} - {"unwrapped", "check_settings"}
    for name in (name for name in members if not name.startswith("_")):
        if name == "Settings" or not callable(getattr(walk, name)):
            assert getattr(wrapped, name) == getattr(walk, name), name
        else:
            assert name in vars(arena.Wrapper)
    assert wrapped.unwrapped is walk.unwrapped is walk


def test_a_wrapper_keeps_a_task_s_own_pictures_unless_it_changes_what_they_show(walk, monkeypatch):
    class Painted(arena.Wrapper):
        def render(self, state, camera="side", size=(640, 360)):
            return camera, size

    class Unmarked(arena.Wrapper):
        def marks(self, world):
            return {}

    monkeypatch.setattr("arena.mdp.pictures.draw", lambda task, world, *_: task.marks(world))
    state = jax.eval_shape(walk.reset, KEY)
    assert arena.AutoReset(Painted(walk)).render(state, "top", (8, 8)) == ("top", (8, 8))
    assert arena.AutoReset(Unmarked(walk)).render(state) == {}


def test_wrappers_keep_the_starts_that_a_task_adapts(walk):
    class Resuming(arena.Wrapper):
        def restart(self, key, ended):
            state = self.reset(key)
            return state.replace(world=state.world.replace(steps=ended.world.steps))

    class Doubling(arena.Wrapper):
        def reset(self, key):
            state = self.task.reset(key)
            return state.replace(obs={"state": 2 * state.obs["state"]})

    task = Resuming(walk)
    task.adapts_starts = True
    first = jax.jit(walk.reset)(KEY)
    ended = first.replace(world=first.world.replace(steps=jnp.int32(2)))
    with arena.PixelObservations(arena.Wrapper(task)) as pixels:
        assert pixels.adapts_starts
        state = jax.jit(pixels.restart)(KEY, ended)
        assert (state.world.steps, state.obs.keys()) == (2, {"state", "rgb"})
    doubled = jax.jit(Doubling(task).restart)(KEY, ended)
    np.testing.assert_allclose(doubled.obs["state"], 2 * first.obs["state"], atol=1e-6)


def test_pixels_and_motion_compose_in_either_order_under_autoreset(walk):
    def play(task):
        env = arena.AutoReset(task)
        assert isinstance(env, arena.Task)
        assert (env.unwrapped, env.scene) == (walk, walk.scene)
        state, step = jax.jit(env.reset)(KEY), jax.jit(env.step)
        for _ in range(2):
            state = step(state, jnp.zeros((1, env.action_size)))
        assert isinstance(state.world, World)
        assert (state.truncated, state.world.steps) == (True, 0)
        assert env.marks(state.world).keys() == {"target"}
        return jax.device_get((state.obs, state.final_obs))

    with (
        arena.PixelObservations(arena.MotionObservations(walk, CLIP)) as pixels_outside,
        arena.PixelObservations(walk) as pixels,
    ):
        one, other = play(pixels_outside), play(arena.MotionObservations(pixels, CLIP))
    assert one[0].keys() == one[1].keys() == {"state", "motion", "rgb"}
    jax.tree.map(np.testing.assert_array_equal, one, other)


def test_a_world_with_history_keeps_the_keys_that_checkpoints_store(walk):
    world = jax.eval_shape(arena.MotionObservations(walk, CLIP).reset, KEY).world
    plain, history = world
    assert type(plain) is World
    assert jax.tree.leaves_with_path(world) == jax.tree.leaves_with_path((plain, history))


def test_orders_that_would_give_wrong_observations_are_refused(walk):
    stacked = Stacked(walk, Controller.of(load_trained("pretrained:steer").policy, MOVES, repeat=3))
    for mistake, message in [
        (lambda: arena.MotionObservations(arena.AutoReset(walk), CLIP), "before AutoReset and Stacked"),
        (lambda: arena.MotionObservations(stacked, CLIP), "before AutoReset and Stacked"),
        (lambda: arena.MotionObservations(arena.MotionObservations(walk, CLIP), CLIP), "already"),
        (lambda: arena.PixelObservations(arena.AutoReset(walk)), "not the reverse"),
        (lambda: arena.AutoReset(arena.AutoReset(walk)), "no second one"),
        (lambda: arena.MotionObservations(arena.Task(arena.TaskSettings()), CLIP), "no humanoid"),
        (lambda: arena.PixelObservations(arena.Task(arena.TaskSettings())), "no scene"),
    ]:
        with pytest.raises(arena.DohyoError, match=message):
            mistake()
