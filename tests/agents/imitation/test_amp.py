import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents import Controller
from agents.imitation.amp import AMPSettings
from agents.imitation.ase import ASE, ASESettings
from agents.imitation.discriminator import Discriminator
from agents.imitation.encoder import Encoder, EncoderSettings
from agents.imitation.replay_buffer import ReplayBuffer
from agents.rl import losses
from agents.rl.agent import Experience
from arena import TABLES, DohyoError, Mirror
from arena.utils import trees
from tests.toys import Mime

KEY = jax.random.key(0)


def test_the_gradient_penalty_by_hand_is_paid_between_the_samples():
    network = Discriminator(AMPSettings().discriminator.model_copy(update={"hidden": (1,)}), 1, slope_at="between")
    params = {f"layer_{i}": {"kernel": jnp.full((1, 1), k), "bias": jnp.zeros(1)} for i, k in enumerate((2.0, 3.0))}
    loss, _ = network.loss(params, jnp.array([[0.5]]), jnp.array([[-1.0]]), jnp.array([True]))
    entropy = (np.log1p(np.exp(-3)) + np.log1p(np.exp(3 * np.expm1(-2)))) / 2
    assert loss == pytest.approx(entropy + 5 * (6 * np.exp(-0.5)) ** 2 + 0.01 * 3**2)


def test_the_diversity_loss_and_the_encoder_s_similarity_by_hand():
    latents = jnp.array([[1.0, 0.0], [0.6, 0.8]])
    loss = losses.diversity(
        jnp.array([[1.0, 0], [1, 1]]), jnp.zeros((2, 2)), latents, jnp.array([[0.0, 1], [0.6, -0.8]])
    )
    np.testing.assert_allclose(loss, [0, (1 / 0.64 - 1) ** 2], atol=1e-4)
    params = {"layer_0": {"kernel": jnp.eye(2), "bias": jnp.zeros(2)}}
    similarity = Encoder(EncoderSettings(hidden=()), 2, 2).similarity(params, jnp.array([[3.0, 4], [0, -2]]), latents)
    np.testing.assert_allclose(similarity, [0.6, -0.8], rtol=1e-6)


def test_a_mirrored_motion_gives_a_mirrored_guess():
    swap, negate = Mirror((1, 0), (1.0, 1.0)), Mirror((0, 1), (1.0, -1.0))
    encoder, (motions, latents) = (
        Encoder(EncoderSettings(hidden=(4,)), 2, 2, (swap, negate)),
        jax.random.normal(KEY, (2, 5, 2)),
    )
    params = encoder.init(KEY).params
    mirrored = encoder.similarity(params, swap(motions), negate(latents))
    np.testing.assert_allclose(mirrored, encoder.similarity(params, motions, latents), atol=1e-5)


def test_the_replay_draws_only_what_it_was_given_and_forgets_the_oldest():
    ring = ReplayBuffer.create(4, 1).add(jnp.array([[1.0], [2], [3], [9]]), most=3)
    assert set(np.ravel(ring.draw(KEY, 64))) == {1, 2, 3}
    assert set(np.ravel(ring.add(jnp.array([[4.0], [5]]), most=3).draw(KEY, 64))) == {2, 3, 4, 5}


def test_the_reward_by_hand_and_devices_with_their_own_keys_end_alike():
    small = {"hidden": (4,)}
    agent = ASE(ASESettings(**small, epochs=1, replay_size=256, discriminator=small, encoder=small), Mime.spaces)
    agent.ppo.update = lambda state, experience, *_: (state, {"paid": experience.reward})
    motion, latent = jax.random.normal(KEY, (2, 2, 3, 8, 2))
    ones, yes = jnp.ones((2, 3, 8)), jnp.ones((2, 3, 8), bool)
    obs, next_obs = {"state": latent, "motion": 0 * motion}, {"state": -latent, "motion": motion}
    first, experience = jax.jit(agent.init)(KEY), Experience(obs, motion, ones, 3 * ones, next_obs, ~yes, ~yes, yes)
    update = jax.vmap(lambda part, key: agent.update(first, part, key, 0.0, "i"), axis_name="i")
    both, metrics = jax.jit(update)(experience, jax.random.split(KEY))
    jax.tree.map(lambda leaf: np.testing.assert_array_equal(*leaf), both)
    state = trees.take(both, 0)
    seen = (np.array(motion).reshape(-1, 2) - np.array(state.motions.mean)) / np.array(state.motions.std)
    style = agent.discriminator.reward(state.discriminator.params, jnp.asarray(seen))
    skill = agent.encoder.similarity(first.extra.params, jnp.asarray(seen), latent.reshape(-1, 2))
    np.testing.assert_allclose(metrics["paid"].ravel(), (style + 3 + np.maximum(skill, 0)) / 2, rtol=1e-5)


def test_a_controller_takes_latents_at_unit_length_and_without_a_table():
    agent = ASE(ASESettings(hidden=(4,)), Mime.spaces)
    controller = Controller.of(agent.ppo.policy(agent.ppo.init(KEY)), TABLES["moves"], repeat=5)
    np.testing.assert_allclose(controller.command(jnp.array([0.75, -7.0])), [0.6, -0.8], rtol=1e-6)
    assert controller.spaces(dataclasses.replace(Mime.spaces, features=())).actions == Mime.spaces.features


@pytest.mark.parametrize(("change", "error"), [({"style": None}, "needs clips"), ({"features": ("x",)}, "a latent")])
def test_a_task_without_clips_or_latents_is_refused(change, error):
    with pytest.raises(DohyoError, match=error):
        ASE(ASESettings(), dataclasses.replace(Mime.spaces, **change))
