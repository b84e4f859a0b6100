import jax
import jax.numpy as jnp
import numpy as np

import arena


def test_each_episode_starts_afresh_and_its_last_observation_is_kept():
    arena.STARTS["clinch"] = lambda task, key: task.stand_at(key, jnp.array([[-0.3, 0], [0.3, 0]]), jnp.array([0, 3.0]))
    task = arena.make("sumo", engine="native", seconds=0.1, final_radius=2.0, starts={"clinch": 1})
    env, still = arena.AutoReset(task), jnp.zeros((2, task.action_size))

    def step(state, _):
        return env.step(state, still), (task.step(state, still).obs, env.step(state, still))

    unwrapped, states = jax.jit(lambda: jax.lax.scan(step, env.reset(jax.random.key(0)), length=31)[1])()
    ends = np.flatnonzero(states.done)
    assert ends.tolist() == list(range(2, 30, 3))
    np.testing.assert_allclose(states.final_obs["state"], unwrapped["state"], atol=1e-6)
    assert len(np.unique(states.world.physics.qpos[ends], axis=0)) == len(ends)
    assert (states.obs["state"][ends, :, task.spaces.features.index("time_left")] == 1).all()
    np.testing.assert_allclose(states.episode_return[5], states.reward[3:6].sum(axis=0), rtol=1e-5)
    assert (states.episode_length[ends + 1] == 1).all()
    # Bouts that start in a clinch have contact, and none passes it on to the next.
    touched = states.summary["contact"][ends] > 0
    assert (touched[:-1] & ~touched[1:]).any()
    assert not states.world.memory[ends].any()
