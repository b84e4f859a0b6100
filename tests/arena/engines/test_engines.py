import functools
import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.scene.ball import touching_ball

needs_warp = pytest.mark.skipif(not importlib.util.find_spec("warp"), reason="the warp extra isn't installed")
# Each engine's tests share one compilation, so they share a worker.
MJX, WARP = pytest.mark.xdist_group("mjx"), pytest.mark.xdist_group("warp")
ON_WARP = pytest.param("warp", marks=[needs_warp, WARP])
ON_SIMD = pytest.param("simd", marks=pytest.mark.xdist_group("simd"))
OTHERS = [ON_SIMD, pytest.param("mjx", marks=MJX), ON_WARP]
ENGINES = ["native", *OTHERS]
WORLDS, STEPS = 4, 6


@pytest.fixture(autouse=True)
def quick_kernels(request):
    """Warp's kernels take longer to optimise than they run for."""
    if request.node.get_closest_marker("xdist_group") == WARP.mark:
        importlib.import_module("warp").config.optimization_level = 0


@functools.cache
def player(engine):
    """Plays a few steps of sumo from given physics, under jit, scan and vmap."""
    task = arena.make("sumo", engine=engine, max_worlds=WORLDS, safety={"measured": True})
    start = jax.vmap(task.reset)(jax.random.split(jax.random.key(0), WORLDS))
    actions = 0.3 * jax.random.normal(jax.random.key(1), (STEPS, WORLDS, 2, task.action_size))

    @jax.jit
    def play(physics):
        def step(state, action):
            state = jax.vmap(task.step)(state, action)
            return state, state

        return jax.lax.scan(step, start.replace(world=start.world.replace(physics=physics)), actions)[1]

    return task, play


def clinch(task, gap=0.8):
    """Wrestlers at arm's length, closing at 1 m/s."""
    xy, yaw = jnp.array([[-gap / 2, 0.0], [gap / 2, 0.04]]), jnp.array([0.0, 3.0])
    physics = jax.vmap(lambda key: task.stand_at(key, xy, yaw))(jax.random.split(jax.random.key(2), WORLDS))
    return physics.replace(qvel=physics.qvel.at[:, 0].set(0.5).at[:, task.scene.model.nv // 2].set(-0.5))


@pytest.mark.parametrize("engine", OTHERS)
def test_engines_agree_while_the_bodies_are_in_contact(engine):
    task, native = player("native")
    expected, actual = native(clinch(task)), player(engine)[1](clinch(task))
    assert expected.summary["contact"][-1].all()
    assert not actual.metrics["overflow"].any()
    np.testing.assert_allclose(actual.world.physics.qpos, expected.world.physics.qpos, atol=2e-3)
    ours, theirs = (each.world.physics.contacts for each in (actual, expected))
    np.testing.assert_array_equal(ours[..., :-3] > 0, theirs[..., :-3] > 0)
    forces = [np.linalg.norm(each[..., -3:], axis=-1) for each in (ours, theirs)]
    assert forces[1].max() > 500
    np.testing.assert_allclose(*forces, rtol=0.1, atol=25)
    np.testing.assert_allclose(actual.reward, expected.reward, atol=1e-2)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e9])
def test_a_broken_world_is_flagged_and_harms_no_other(engine, poison, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task, play = player(engine)
    sound = clinch(task)
    expected = play(sound)
    actual = play(sound.replace(qvel=sound.qvel.at[1, 8].set(poison)))
    assert actual.broken[0].tolist() == actual.truncated[0].tolist() == [False, True, False, False]
    assert not actual.terminated[0, 1]
    assert (actual.reward[0, 1] == 0).all()
    assert (actual.outcome[0, 1] == 0).all()
    assert np.isfinite(actual.obs["state"]).all()
    np.testing.assert_allclose(actual.obs["state"][:, [0, 2, 3]], expected.obs["state"][:, [0, 2, 3]], atol=1e-3)
    # Nothing of it lingers in the engine, or on disk.
    np.testing.assert_allclose(play(sound).obs["state"], expected.obs["state"], atol=1e-3)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ENGINES)
def test_piled_bodies_stay_finite_and_a_full_buffer_is_reported(engine):
    task, play = player(engine)
    physics, half = clinch(task), task.scene.model.nq // 2
    lying = jnp.array([[0, 0, 0.03, 0.707, 0, -0.707, 0], [0.02, 0.03, 0.12, 0.707, 0, -0.707, 0]])
    qpos = jnp.zeros((2, half)).at[:, :7].set(lying).reshape(-1)
    states = play(physics.replace(qpos=jnp.tile(qpos, (WORLDS, 1))))
    assert np.isfinite(states.world.physics.qpos).all()
    assert not states.broken.any()
    assert states.summary["ended_by/fall"][0].all()
    assert states.metrics["overflow"][0].any() == (engine != "native")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_one_player_scene_steps_without_vmap(engine):
    task = arena.make("walk", engine=engine, max_worlds=1, body="full")
    state, step = task.reset(jax.random.key(0)), jax.jit(task.step)
    for _ in range(5):
        state = step(state, jnp.zeros((1, task.action_size)))
    assert 0.7 < state.world.physics.qpos[2] < 0.9
    assert task.players(state.world.physics).feet_down.any()
    assert not state.done


@pytest.mark.parametrize("engine", OTHERS)
def test_engines_agree_on_a_ball_that_hits_a_wall_and_then_a_player(engine):
    def flight(task):
        physics = jax.jit(task.stand_at)(jax.random.key(0), jnp.array([[0, 2.4], [2, 0.0]]), jnp.full(2, -np.pi / 2))
        qpos, step = physics.qpos.at[-7:-4].set(jnp.array([0, 2.78, 0.95])), jax.jit(task.engine.step)
        physics, touches = physics.replace(qpos=qpos, qvel=physics.qvel.at[-5].set(6.0)), []
        for _ in range(STEPS):
            physics = step(physics, np.tile(task.scene.stance, 2))
            touches.append(touching_ball(task.scene.model, 2, physics.contacts))
        return physics, np.any(touches, axis=0).tolist()

    (expected, first), (actual, second) = (flight(arena.make("soccer", name, 1)) for name in ("native", engine))
    assert first == second == [True, False]
    np.testing.assert_allclose(actual.qpos, expected.qpos, atol=5e-3)


def test_native_takes_nested_vmaps():
    task = player("native")[0]
    flat, ctrl = clinch(task), jnp.zeros(task.scene.model.nu)
    step = jax.vmap(task.engine.step, in_axes=(0, None))
    nested = jax.vmap(step, in_axes=(0, None))(jax.tree.map(lambda x: x.reshape(2, 2, *x.shape[1:]), flat), ctrl)
    np.testing.assert_array_equal(nested.qpos.reshape(WORLDS, -1), step(flat, ctrl).qpos)
