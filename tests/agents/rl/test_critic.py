"""A critic that sees what the actor can't."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import agents
import arena
from selfplay.store.checkpoint import Checkpoint
from tests import toys

KEY = jax.random.key(0)
SPACES = dataclasses.replace(toys.Reach.spaces, critic=("x", "prize"), critic_mirror=arena.Mirror((0, 1), (-1.0, 1.0)))


def ppo(spaces):
    kind = agents.AGENTS["ppo"]
    return kind(kind.Settings(hidden=(16,), minibatch_size=64, epochs=10, learning_rate=1e-2), spaces)


@pytest.mark.parametrize("mirror", [SPACES.critic_mirror, None])
def test_it_predicts_a_reward_that_the_actor_cannot_see(mirror):
    x, noise = jax.random.normal(KEY, (2, 4, 64, 1))
    prize, yes = 50 + 10 * noise, jnp.ones((4, 64), bool)
    obs = {"state": x, "critic": jnp.concatenate([x, prize], axis=-1)}
    experience = agents.Experience(obs, 0 * x, jnp.zeros((4, 64)), prize[..., 0], obs, yes, ~yes, yes)
    agent = ppo(dataclasses.replace(SPACES, critic_mirror=mirror))
    state, update = jax.jit(agent.init)(KEY), jax.jit(agent.update)
    for _ in range(5):
        state, metrics = update(state, experience, KEY, jnp.zeros(()))
    assert metrics["explained_variance"] > 0.9
    np.testing.assert_allclose(state.critic_observations.mean[1], prize.mean(), rtol=1e-4)
    assert (agent.policy(state).features, agent.policy(state).symmetric) == (("x",), True)


def test_it_adds_to_a_checkpoint_only_when_it_is_used():
    plain, privileged = (
        set(Checkpoint.of(jax.eval_shape(ppo(spaces).init, KEY), 0, 0.0).arrays)
        for spaces in (toys.Reach.spaces, SPACES)
    )
    assert privileged - plain == {f"critic_observations:{name}" for name in ("mean", "variance", "count")}
