import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents.imitation.add import ADD, ADDSettings
from agents.imitation.discriminator import Discriminator, DiscriminatorSettings
from agents.rl.agent import Experience
from arena import DohyoError, Spaces
from arena.utils import trees

LINEAR = Discriminator(DiscriminatorSettings(hidden=()), 2, slope_at="fakes")
PARAMS = {"layer_0": {"kernel": jnp.array([[1.0], [-2.0]]), "bias": jnp.array([0.5])}}


def test_the_discriminator_s_loss_and_reward_by_hand():
    fake, valid = jnp.array([[1.0, 1.0], [2.0, 0.0], [99.0, 0.0]]), jnp.array([True, True, False])
    loss, metrics = LINEAR.loss(PARAMS, jnp.zeros((1, 2)), fake, valid)
    real, fakes = 1 / (1 + np.exp(-0.5)), 1 / (1 + np.exp([0.5, -2.5]))
    entropy = -(np.log(real) + np.log(1 - fakes).mean()) / 2
    assert loss / 2 == pytest.approx(entropy + 2 * 5 + 0.01 * 5)
    assert (metrics["accuracy"] / 2, metrics["penalty"] / 2) == (0.75, 5)
    np.testing.assert_allclose(LINEAR.reward(PARAMS, fake), -2 * np.log([*(1 - fakes), 1e-4]), rtol=1e-5)


def test_differences_are_scaled_but_never_centred_and_two_devices_learn_as_one():
    settings = ADDSettings(hidden=(4,), epochs=1, discriminator=DiscriminatorSettings(hidden=(4,)))
    agent, key, yes = ADD(settings, Spaces(("x", "difference.x"), ("push",))), jax.random.key(0), jnp.ones((3, 2), bool)
    obs = {"state": jnp.stack([jnp.ones((3, 2)), jnp.array([[1.0, 2], [-3, 4], [5, 9]])], axis=-1)}
    experience = Experience(obs, jnp.zeros((3, 2, 1)), jnp.zeros((3, 2)), jnp.zeros((3, 2)), obs, ~yes, ~yes, yes)
    first, halves = agent.init(key), jax.tree.map(lambda x: jnp.stack(jnp.split(x, 2, axis=1)), experience)
    whole, metrics = jax.jit(agent.update)(first, experience, key, 0.0)
    shared, _ = jax.jit(jax.vmap(lambda half: agent.update(first, half, key, 0.0, "i"), axis_name="i"))(halves)
    paid = agent.discriminator.reward(first.discriminator.params, obs["state"][..., 1:] / 4)
    assert metrics["discriminator/reward"] == pytest.approx(paid.mean().item())
    for device in range(2):
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), trees.take(shared, device), whole)


def test_a_task_without_a_reference_is_refused():
    with pytest.raises(DohyoError, match="as deepmimic does"):
        ADD(ADDSettings(), Spaces(("x",), ("push",)))
