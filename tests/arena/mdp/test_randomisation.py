import copy
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena.engines import Dynamics
from arena.mdp.randomisation import DomainRandomisation, RandomiseSettings, pushed

KEYS = jax.random.split(jax.random.key(0), 64)
STIFF = {"locked": "neck,shoulder,elbow,abdomen,ankle,hip_x,hip_z"}  # which compiles sooner


@functools.cache
def duel():
    return arena.make("sumo", engine="native")


def rebuilt(model, mass, gains, friction):
    """The first player's model as MuJoCo itself derives it."""
    model = copy.copy(model)
    model.body_mass[1:] *= mass
    model.body_inertia[1:] *= mass
    model.actuator_gainprm[:] *= gains
    model.actuator_biasprm[:] *= gains
    model.geom_friction[:] *= friction
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


@pytest.mark.parametrize("engine", ["native", "simd", "mjx", "warp"])
def test_each_world_moves_as_a_model_with_its_own_mass_gains_and_friction_would(engine):
    task = arena.make("stand", engine=engine, max_worlds=4, body=STIFF, pose_noise=0)
    factors = np.array([[1, 1, 1], [2, 1, 1], [1, 0.4, 1], [1, 1, 0.2]], np.float32)
    start = jax.jit(task.reset)(KEYS[0]).world.physics
    start, ctrl = start.replace(qvel=start.qvel.at[0].set(1.0)), task.scene.stance + np.float32(0.4)
    step = jax.jit(jax.vmap(lambda physics, row: task.engine.step(physics, ctrl, Dynamics(*row[:, None]))))
    physics = jax.tree.map(lambda leaf: jnp.stack(4 * [leaf]), start)
    step(physics, factors[::-1])  # and nothing of that stays behind
    expected = []
    for row in factors:
        data = mujoco.MjData(model := rebuilt(task.scene.model, *row))
        data.qpos, data.qvel, data.ctrl = start.qpos, start.qvel, ctrl
        mujoco.mj_step(model, data, 8 * task.settings.physics.substeps)
        expected.append(data.qpos)
    for _ in range(8):
        physics = step(physics, factors)
    gaps = np.abs(np.asarray(physics.qpos)[:, None] - np.array(expected)[None]).max(axis=-1)
    assert gaps.diagonal().max() < 0.003 < 0.01 < gaps[~np.eye(4, dtype=bool)].min()


def test_a_players_factors_are_its_own_and_a_ball_keeps_its_mass():
    task = arena.make("kick_and_defend", engine="native")
    fields, model = task.engine._scaling.fields(np.array([2.0, 3, 5, 7, 11])), task.scene.model
    for name, factor in {"0/head": 2, "1/left_foot": 3, "ball": 1}.items():
        assert fields["body_mass"][model.body(name).id] == factor * model.body(name).mass[0]
    assert fields["actuator_biasprm"][[0, -1], 1].tolist() == [-5 * 300, -7 * 150]


def test_draws_fill_their_ranges_and_differ_between_worlds_and_players():
    wanted = {"mass": (0.8, 1.2), "gains": (0.5, 2), "friction": (0.3, 0.4), "noise": (0, 0.1), "delay": (1, 3)}
    drawn = jax.vmap(lambda key: DomainRandomisation.draw(key, RandomiseSettings.parse(wanted), duel().joint_layout))(
        KEYS
    )
    for name, values in (drawn.dynamics._asdict() | {"noise": drawn.noise, "delay": drawn.delay}).items():
        low, high = wanted[name]
        shares = (np.asarray(values) - low) / (high - low)
        assert 0 <= shares.min() < 0.1 < 0.9 < shares.max() <= 1, name
    assert (drawn.dynamics.mass[:, 0] != drawn.dynamics.mass[:, 1]).all()
    assert not jax.tree.leaves(DomainRandomisation.draw(KEYS[0], RandomiseSettings(), duel().joint_layout))


def test_a_delayed_player_does_what_a_prompt_one_did_two_steps_before_and_noise_is_only_seen():
    late = arena.make("stand", engine="native", body=STIFF, randomise={"delay": 2, "noise": 0.1})
    prompt = arena.make("stand", engine="native", body=STIFF)
    actions = np.random.default_rng(0).uniform(-1, 1, (6, 1, late.action_size)).astype(np.float32)

    def play(task, actions):
        return jax.jit(lambda: jax.lax.scan(lambda s, a: (task.step(s, a),) * 2, task.reset(KEYS[0]), actions)[1])()

    ours, theirs = play(late, actions), play(prompt, np.concatenate([0 * actions[:2], actions[:-2]]))
    np.testing.assert_allclose(ours.world.physics.qpos, theirs.world.physics.qpos, atol=1e-5)
    noise = np.asarray(ours.obs["state"] - theirs.obs["state"])
    assert noise.std(axis=0).mean() == pytest.approx(0.09, abs=0.02)


def test_what_a_player_is_told_has_no_noise():
    seen = DomainRandomisation(noise=jnp.array([1.0, 0.0])).sensed(
        KEYS[0], jnp.zeros((2, 3)), ["role.red", "command.x", "up.x"]
    )
    assert (np.asarray(seen) != 0).tolist() == [[False, False, True], [False] * 3]


def test_pushes_come_as_often_and_as_hard_as_asked_and_move_only_the_roots():
    rest = jax.tree.map(
        lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(duel().reset, KEYS[0]).world.physics
    )
    qvel = np.asarray(jax.vmap(lambda key: pushed(key, rest, duel().joint_layout, (1.0, 2.0), 0.25).qvel)(KEYS))
    qvel = qvel.reshape(128, -1)
    speeds = np.linalg.norm(qvel[:, :2], axis=1)
    assert not qvel[:, 2:].any()
    assert 20 < len(speeds := speeds[speeds > 0]) < 45
    assert 1 <= speeds.min() < speeds.max() <= 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mass": "1.2,0.8"}, "least value and then the most"),
        ({"mass": 0}, "randomise.mass"),
        ({"delay": 0.5}, "integer"),
    ],
)
def test_an_impossible_range_is_refused(settings, message):
    with pytest.raises(arena.DohyoError, match=message):
        arena.make("stand", randomise=settings)
