import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena.bodies.body import Lengths
from arena.motion import clip, generated
from arena.tasks import task_settings
from arena.utils import frames

KEY = jax.random.key(0)
CLEAN = {"noise": dict.fromkeys(("motion_anchor_ori_b", "base_ang_vel", "joint_pos", "joint_vel"), 0)}


@pytest.fixture(scope="module")
def slow_walk(tmp_path_factory):
    """A clip of 3.3 s that doesn't loop."""
    path = tmp_path_factory.mktemp("clips") / "walk.npz"
    path.write_bytes(clip.encode([dataclasses.replace(generated.walk(Lengths()), fps=10.0, loop=False)]))
    return str(path)


@pytest.fixture(scope="module")
def track(slow_walk):
    return arena.make("track", "native", motion=slow_walk, anchor="torso", observations=CLEAN, seconds=1)


@pytest.fixture(scope="module")
def starts(track):
    return jax.jit(jax.vmap(track.reset))(jax.random.split(KEY, 64))


def test_an_evaluation_plays_a_whole_clip_and_training_starts_anywhere(track, starts):
    assert (track.max_steps, np.ptp(starts.world.memory.seconds) > 2) == (50, True)
    judged = arena.make(engine="native", **track.settings.for_evaluation().to_dict())
    assert (judged.max_steps, judged.first_cue(KEY).seconds) == (165, 0)
    assert not task_settings({"name": "track", "full_episodes": False}).for_evaluation().full_episodes


def test_starts_vary_and_are_clear_of_the_floor(track, starts):
    qpos = np.asarray(starts.world.physics.qpos)
    poses = track.skeleton.pose(qpos)
    assert track.skeleton.clearance(poses).min() == pytest.approx(0.001, abs=1e-4)
    np.testing.assert_allclose(starts.world.memory.poses.own.positions[:, 0], poses.positions, atol=1e-5)
    offsets = qpos[:, 7:] - jax.vmap(track.ghost)(starts.world)[:, 7:]
    assert 0.045 < np.abs(offsets).max() < 0.0501


def test_episodes_start_more_often_before_a_failure(track, starts):
    world = starts.world.replace(memory=starts.world.memory.replace(seconds=jnp.full(64, 2.0)), steps=jnp.full(64, 60))
    restart = jax.jit(jax.vmap(lambda key, state: track.restart(key, state).world.memory.seconds))
    keys = jax.random.split(KEY, 64)
    usual, retried = (restart(keys, starts.replace(world=world, terminated=jnp.full(64, x))) for x in (False, True))
    moved = np.asarray(retried)[usual != retried]
    assert 20 < len(moved) < 44
    assert 3.2 - 1.5 <= moved.min() < moved.max() <= 3.2 - 0.3


def test_auto_reset_lets_the_task_choose_from_the_last_state(track, starts, monkeypatch):
    seen = []
    monkeypatch.setattr(track, "restart", lambda key, ended: seen.append(ended.reward_terms) or ended)
    env = arena.AutoReset(track)
    jax.eval_shape(lambda: env.step(env.reset(KEY), jnp.zeros((1, 28))))
    assert [set(terms) for terms in seen] == [set(track.settings.rewards)]


def test_the_reference_earns_every_reward_and_only_the_anchors_terms_see_a_turn(track, starts, monkeypatch):
    def follow(world, action):
        """Plays the clip back, moved by the first three actions and turned by the fourth."""
        qpos, qvel, _, _ = track.reference(world, ahead=(1,))
        turned = frames.compose(frames.from_yaw(action[:, 3]), qpos[:, 3:7])
        return track.physics_at(jnp.hstack([qpos[:, :3] + action[:, :3], turned, qpos[:, 7:]]), qvel)

    monkeypatch.setattr(track, "simulate", follow)
    step = jax.jit(track.step)
    start = jax.tree.map(lambda leaf: leaf[0], starts)

    def after(*offsets):
        action = jnp.zeros((1, 28)).at[0, :4].set(np.float32(offsets))
        state = step(step(start, action), action)
        weights = track.settings.rewards
        return state, {name: float(term[0]) / weights[name] for name, term in state.reward_terms.items()}

    state, terms = after(0, 0, 0, 0)
    assert [value for name, value in terms.items() if name.startswith(("anchor", "body"))] == pytest.approx(
        [1] * 6, 0.01
    )
    assert (state.terminated, state.metrics["tracking_error"] < 1e-3) == (False, True)
    state, terms = after(0.3, 0, 0, 0.3)
    assert [terms["anchor_position"], terms["anchor_orientation"]] == pytest.approx([np.exp(-1)] * 2, 0.02)
    assert [terms["body_positions"], terms["body_orientations"]] == pytest.approx([1, 1], 0.01)
    assert [after(0, 0, height, 0)[0].summary["ended_by/off_track"] for height in (0.24, 0.26)] == [0, 1]


def test_the_anchors_rotation_is_two_columns_of_mujocos_matrix_row_by_row(track, starts):
    model = track.scene.model
    data = mujoco.MjData(model)
    matrices = []
    for data.qpos in (starts.world.physics.qpos[0], jax.vmap(track.ghost)(starts.world)[0]):
        mujoco.mj_kinematics(model, data)
        matrices.append(data.body("0/torso").xmat.reshape(3, 3).copy())
    columns = np.char.startswith(track.spaces.features, "motion_anchor_ori_b")
    np.testing.assert_allclose(
        starts.obs["state"][0, 0, columns], (matrices[0].T @ matrices[1])[:, :2].ravel(), atol=2e-3
    )
    signs = np.array(track.spaces.feature_mirror.signs)[columns]
    np.testing.assert_array_equal(signs, np.outer([1, -1, 1], [1, -1]).ravel())


def test_a_misspelt_body_is_named():
    with pytest.raises(arena.DohyoError, match="Did you mean 'torso'"):
        arena.make("track", "native", anchor="torsoo")
