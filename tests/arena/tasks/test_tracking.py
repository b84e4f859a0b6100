import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena.engines import Physics
from arena.mdp.protocol import DIFFERENCE
from arena.motion import clip as clip_files
from arena.motion import edits
from arena.tasks.imitation.imitation import ViewMotion
from arena.tasks.imitation.tracking import DeepMimic, DeepMimicSettings
from tests.arena.motion.performers import stroll

pytestmark = pytest.mark.xdist_group("tracking")
KEYS = jax.random.split(jax.random.key(0), 64)


class Staged(DeepMimic):
    """In place of physics, the reference itself. The action's first entries move it, and say whether it has fallen."""

    def simulate(self, world, action):
        physics = ViewMotion.simulate(self, world, action)
        qpos = physics.qpos.at[0].add(2 * action[0, 0]).at[7 + clip_files.JOINTS.index("neck_z")].add(action[0, 1])
        return Physics.at(self.scene, qpos, physics.qvel).replace(contacts=physics.contacts.at[0].set(action[0, 2]))


@functools.cache
def staged(motion="generated:walk"):
    task = Staged(DeepMimicSettings(motion=motion), "native")
    start, step = jax.jit(jax.vmap(task.reset))(KEYS), jax.jit(jax.vmap(task.step, (0, None)))
    return task, start, lambda *action: step(start, jnp.zeros((1, 28)).at[0, :3].set(jnp.array(action, float)))


def test_episodes_start_all_over_the_clip_and_clear_of_the_floor():
    task, start, _ = staged()
    lowest = task.skeleton.clearance(task.skeleton.pose(np.array(start.world.physics.qpos))).min(axis=1)
    assert 0 < lowest.min() <= lowest.max() < 0.01
    assert np.ptp(start.world.memory.seconds) > 1
    assert np.mean(start.world.physics.qvel[:, 0]) == pytest.approx(0.83, abs=0.01)


def test_the_clip_itself_differs_in_nothing_from_the_first_step_and_earns_all():
    task, start, step = staged()
    columns = np.array([name.startswith(DIFFERENCE) for name in task.spaces.features])
    for state in (start, step(0, 0, 0)):
        assert np.abs(np.array(state.obs["state"])[..., columns]).max() < 0.005
    np.testing.assert_allclose(state.reward, 1, atol=1e-3)
    assert not state.done.any()


def test_the_reward_by_hand():
    state = staged()[2](0.1, 0.8, 0)
    expected = {"joint_angles": 0.5 * np.exp(-0.25 * 0.8**2), "root_pose": 0.15 * np.exp(-5 * 0.2**2)}
    for term, value in (expected | {"joint_speeds": 0.1, "root_velocity": 0.1, "key_points": 0.15}).items():
        np.testing.assert_allclose(state.reward_terms[term], value, atol=1e-3)


@pytest.mark.parametrize(("action", "ending"), [((0.49, 0, 0), None), ((0.51, 0, 0), "stray"), ((0, 0, 1), "stumble")])
def test_early_endings(action, ending):
    state = staged()[2](*action)
    assert (state.terminated == bool(ending)).all()
    assert (state.summary["success_rate"] == float(not ending)).all()
    assert not ending or state.summary[f"ended_by/{ending}"].all()


def test_a_part_that_the_clip_has_on_the_floor_may_touch_it(tmp_path):
    qpos = stroll().qpos
    qpos[:, 3:7], qpos[:, 7:] = (1, 0, -1, 0), 0
    (tmp_path / "lying.npz").write_bytes(clip_files.encode([edits.lift(edits.find_floor(stroll().moving(qpos)))]))
    assert not staged(str(tmp_path / "lying.npz"))[2](0, 0, 1).terminated.any()


def test_a_mirrored_clip_gives_mirrored_observations(tmp_path):
    def first_observations(clip, name):
        (tmp_path / name).write_bytes(clip_files.encode([clip]))
        return staged(str(tmp_path / name))[1].obs["state"]

    own, image = first_observations(stroll(), "own.npz"), first_observations(edits.mirror(stroll()), "image.npz")
    np.testing.assert_allclose(staged()[0].spaces.feature_mirror(own), image, atol=1e-3)
    assert np.abs(own - image).max() > 0.1


def test_it_takes_no_bank():
    with pytest.raises(arena.DohyoError, match="start from its motion"):
        arena.make("deepmimic", bank="a.npz")
