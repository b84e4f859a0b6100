import jax
import jax.numpy as jnp
import numpy as np

import arena
from arena.motion import clip as clip_files
from arena.motion import edits
from arena.motion.library import ClipTime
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
    qpos[:, 3:7] = arena.utils.frames.compose(np.broadcast_to(np.sqrt([0.5, 0, 0, 0.5]), (len(qpos), 4)), qpos[:, 3:7])
    (tmp_path / "two.npz").write_bytes(clip_files.encode([clip, other.moving(qpos)]))
    task = arena.MotionObservations(arena.make("sumo"), str(tmp_path / "two.npz"))
    own, image = jax.jit(jax.vmap(task.demonstration))(ClipTime(jnp.arange(2), jnp.full(2, 0.4)))
    np.testing.assert_allclose(task.spaces.style.mirror(own), image, atol=1e-3)
    assert np.abs(own - image).max() > 0.1
    assert jax.eval_shape(task.reset, KEYS[0]).obs["motion"].shape == (2, len(own))
