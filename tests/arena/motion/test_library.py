import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from arena.bodies.body import BODIES, Lengths
from arena.bodies.kinematics import Skeleton
from arena.motion.generated import squat, walk
from arena.motion.library import ClipTime, Library

WALK, SQUAT = walk(Lengths()), dataclasses.replace(squat(Lengths()), loop=False, weight=3.0)
LIBRARY = Library([WALK, SQUAT], Skeleton(BODIES["full"]))
at = jax.jit(lambda clip, seconds: LIBRARY.at(clip, jnp.array(seconds, jnp.float32)))


@pytest.mark.parametrize("body", ["full", "quick"])
def test_the_kinematics_are_mujoco_s(body):
    skeleton, model = Skeleton(BODIES[body]), BODIES[body].build().compile()
    data = mujoco.MjData(model)
    data.qpos = np.random.default_rng(0).uniform(-1, 1, model.nq)
    mujoco.mj_normalizeQuat(model, data.qpos)
    mujoco.mj_kinematics(model, data)
    pose = skeleton.pose(data.qpos[None])
    np.testing.assert_allclose(pose.positions[0], [data.body(name).xpos for name in skeleton.names], atol=1e-6)
    lowest = data.geom_xpos[:, 2] - np.abs(data.geom_xmat[:, 8]) * model.geom_size[:, 1] - model.geom_size[:, 0]
    by_part = [lowest[model.geom_bodyid == model.body(name).id].min() for name in skeleton.names]
    np.testing.assert_allclose(skeleton.clearance(pose)[0], by_part, atol=1e-6)


def test_frames_blend_and_a_clip_that_doesn_t_loop_stops():
    qpos, qvel, *_ = at(1, [10.25 / 30, 99.0])
    np.testing.assert_allclose(qpos, [0.75 * SQUAT.qpos[10] + 0.25 * SQUAT.qpos[11], SQUAT.qpos[-1]], atol=1e-5)
    np.testing.assert_allclose(qvel[0, 6:], 30 * (SQUAT.qpos[11] - SQUAT.qpos[10])[7:], rtol=0.03)
    ends = [LIBRARY.is_over(ClipTime(np.int32(clip), np.float32(time))) for clip, time in ((1, 2.4), (1, 2.5), (0, 99))]
    assert ends == [False, True, False]


def test_a_loop_goes_on_and_is_as_high_after_1000_cycles():
    first, last = np.array(at(0, [0.3, 0.3 + 1000 * WALK.seconds]).qpos)
    np.testing.assert_allclose(last - first, np.r_[1000 * WALK.qpos[-1, 0], np.zeros(34)], atol=2e-3)


def test_clips_are_drawn_by_weight():
    cues = jax.device_get(jax.jit(jax.vmap(LIBRARY.draw))(jax.random.split(jax.random.key(0), 2000)))
    assert cues.clip.mean() == pytest.approx(0.75, abs=0.03)
    assert [cues.seconds[cues.clip == clip].max() for clip in (0, 1)] == pytest.approx([1.1, 1.5], abs=0.02)
