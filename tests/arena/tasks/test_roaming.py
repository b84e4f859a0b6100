import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arena.motion import clip as clip_files
from arena.tasks.imitation.roaming import ASETask, ASETaskSettings, Location, LocationSettings
from arena.utils import frames
from tests.arena.motion.performers import stroll

KEYS = jax.random.split(jax.random.key(0), 64)
REST = jnp.zeros((1, 28))


class Gliding:
    """In place of physics, the body moves along X at the action's first entry, in m/s, and falls by its second."""

    def simulate(self, world, action):
        qpos, contacts = world.physics.qpos, world.physics.contacts
        return world.physics.replace(
            qpos=qpos.at[0].add(action[0, 0] * self.dt), contacts=contacts.at[0].set(action[0, 1])
        )


class GlidingLocation(Gliding, Location): ...


class GlidingASE(Gliding, ASETask): ...


def test_location_s_reward_by_hand_and_which_targets_count():
    task = GlidingLocation(LocationSettings(), "native")
    start, step = jax.jit(task.reset)(KEYS[0]), jax.jit(task.step)

    def go(ahead, left, speed=0.0, falls=0.0, seconds=5.0):
        target = start.world.physics.qpos[None, :2] + jnp.array([[ahead + speed * task.dt, left]])
        errand = start.world.memory.replace(target=target, seconds_left=jnp.float32(seconds))
        return step(
            start.replace(world=start.world.replace(memory=errand)), REST.at[0, :2].set(jnp.array([speed, falls]))
        )

    def counts(state):
        return state.summary["targets_reached"], state.summary["targets"]

    assert go(1.2, 1.6, speed=0.5).reward[0] == pytest.approx(0.5 * np.exp(-2) + 0.4 * 0.3 + 0.1 * 0.6, abs=2e-3)
    assert go(-9.0, 0.0, speed=1.0).reward[0] == pytest.approx(0, abs=1e-6)
    assert go(-0.4, 0.0).reward[0] == pytest.approx(0.5 * np.exp(-0.08) + 0.5)
    assert counts(go(0.4, 0.0)) == (0, 0)
    assert counts(go(0.4, 0.0, seconds=0.01)) == (1, 1)
    assert counts(missed := go(0.6, 0.0, seconds=0.01)) == (0, 1)
    assert 5 <= missed.world.memory.seconds_left <= 10
    assert counts(go(0.4, 0.0, falls=1.0)) == (0, 1)


def test_latents_are_unit_vectors_that_change_every_few_seconds_unless_held():
    task = GlidingASE(ASETaskSettings(latent_size=4), "native")

    def latents(key, hold):
        start = task.reset(key)
        start = jax.lax.cond(hold, lambda: task.holding(start, jnp.array([0.0, 3, 0, 4])), lambda: start)
        return jax.lax.scan(lambda s, _: (task.step(s, REST), s.obs["state"][0, -4:]), start, length=300)[1]

    *free, held = np.array(jax.jit(jax.vmap(latents))(KEYS, jnp.arange(64) == 63))
    np.testing.assert_allclose(np.linalg.norm(free, axis=-1), 1, rtol=1e-5)
    assert np.diff(free, axis=1).any(axis=-1).sum(axis=1).mean() == pytest.approx(10 / 2.5 - 1 / 3, abs=0.5)
    np.testing.assert_allclose(held, np.tile([0, 0.6, 0, 0.8], (300, 1)), rtol=1e-6)


def test_the_reward_for_the_target_s_bearing_rises_through_the_whole_of_a_turn():
    task = GlidingLocation(LocationSettings(rewards={"target_bearing": 1.0}), "native")
    start = jax.jit(task.reset)(KEYS[0])
    players = task.moment(start).players

    def reward(offset):
        trip = start.world.memory.replace(target=players.xy + frames.from_heading(players.heading, offset[None]))
        return task.step(start.replace(world=start.world.replace(memory=trip)), REST).reward[0]

    offsets = jnp.array([(-3, 0), (-3, 3), (0, -3), (3, 3), (3, 0), (-0.4, 0)])
    np.testing.assert_allclose(jax.jit(jax.vmap(reward))(offsets), [0, 0.25, 0.5, 0.75, 1, 1], atol=1e-3)


@pytest.mark.parametrize(("whole_clips", "left"), [(False, 1.0), (True, 0.0)])
def test_episodes_start_in_the_last_second_of_a_clip_only_with_whole_clips(tmp_path, whole_clips, left):
    clip = dataclasses.replace(stroll(), loop=False)
    (tmp_path / "once.npz").write_bytes(clip_files.encode([clip]))
    task = Location(LocationSettings(motion=str(tmp_path / "once.npz"), whole_clips=whole_clips), "native")
    latest = jax.vmap(task.first_cue)(KEYS).seconds.max()
    assert clip.seconds - latest == pytest.approx(left, abs=0.15)
