import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from agents.imitation.amp import AMP, AMPSettings
from arena.motion import clip as clip_files
from arena.motion import edits
from arena.motion.library import ClipTime
from arena.utils import frames
from tests.arena.motion.performers import stroll

KEYS = jax.random.split(jax.random.key(0), 8)


def test_a_clip_that_is_played_back_gives_its_demonstrations_from_the_first_step():
    task = arena.MotionObservations(arena.make("view_motion"), window=10)
    state, step, expected = jax.jit(task.reset)(KEYS[0]), jax.jit(task.step), jax.jit(task.demonstration)
    for _ in range(12):
        np.testing.assert_allclose(state.obs["motion"][0], expected(task.task.cue(state.world)), atol=2e-3)
        state = step(state, jnp.zeros((1, 28)))
    seen = dict(zip(task.spaces.style.features, np.array(state.obs["motion"][0]), strict=True))
    assert seen["0.place.x"] == 0
    np.testing.assert_allclose(seen["9.place.x"], -0.3 * seen["0.velocity.x"], atol=1e-3)


def test_a_mirrored_clip_gives_mirrored_features_wherever_it_stands_and_faces(tmp_path):
    other = edits.mirror(clip := stroll())
    qpos = other.qpos.copy()
    qpos[:, :2] = qpos[:, 1::-1] * (-1, 1) + 5
    qpos[:, 3:7] = frames.compose(np.broadcast_to(np.sqrt([0.5, 0, 0, 0.5]), (len(qpos), 4)), qpos[:, 3:7])
    (tmp_path / "two.npz").write_bytes(clip_files.encode([clip, other.moving(qpos)]))
    task = arena.MotionObservations(arena.make("sumo"), str(tmp_path / "two.npz"))
    own, image = jax.jit(jax.vmap(task.demonstration))(ClipTime(jnp.arange(2), jnp.full(2, 0.4)))
    np.testing.assert_allclose(task.spaces.style.mirror(own), image, atol=1e-3)
    assert np.abs(own - image).max() > 0.1
    assert jax.eval_shape(task.reset, KEYS[0]).obs["motion"].shape == (2, len(own))


@pytest.mark.parametrize("shows_turning", [True, False])
def test_a_walk_along_a_curve_looks_like_a_straight_one_only_if_turning_is_hidden(tmp_path, shows_turning):
    straight = stroll()
    qpos = straight.qpos.copy()
    yaw = 1.5 * np.arange(len(qpos)) / straight.fps
    strides = frames.from_heading(frames.unit((yaw[1:] + yaw[:-1]) / 2), np.diff(qpos[:, :2], axis=0))
    qpos[1:, :2] = qpos[0, :2] + np.cumsum(strides, axis=0)
    qpos[:, 3:7] = frames.compose(frames.from_yaw(yaw), qpos[:, 3:7])
    (tmp_path / "two.npz").write_bytes(clip_files.encode([straight, straight.moving(qpos)]))
    settings = AMPSettings(judges_turning=shows_turning)
    task = AMP.wrap(arena.make("amp", engine="native", motion=str(tmp_path / "two.npz")), settings)
    ahead, curving = jax.jit(jax.vmap(task.demonstration))(ClipTime(jnp.arange(2), jnp.full(2, 0.4)))
    assert np.abs(ahead - curving).max() == pytest.approx(0.3 if shows_turning else 0.0, abs=0.02)
