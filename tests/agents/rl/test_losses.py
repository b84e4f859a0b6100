import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from agents.networks.distributions import Categorical, Gaussian
from agents.rl.losses import clipped_surrogate, weighted_likelihood


def test_the_surrogate_clips_only_changes_that_pay():
    ratio, advantage = jnp.array([1.5, 1.5, 0.5, 0.5, 1.1]), jnp.array([2.0, -2, 2, -2, 1])
    loss, metrics = clipped_surrogate(jnp.log(ratio), jnp.zeros(5), advantage, clip=0.2)
    np.testing.assert_allclose(loss, [-2.4, 3, -1, 1.6, -1.1], rtol=1e-6)
    assert metrics["clip_fraction"].tolist() == [1, 1, 1, 1, 0]
    assert metrics["kl"][0] == pytest.approx(0.5 - np.log(1.5), abs=1e-6)


def test_awr_weighs_the_likelihood_by_the_advantage_up_to_a_cap():
    loss, _ = weighted_likelihood(jnp.array([-1.0, -2, -3]), jnp.array([0.0, -2, 9]), temperature=2.0, max_weight=20.0)
    np.testing.assert_allclose(loss, [1, 2 / np.e, 60], rtol=1e-6)


def test_gaussian_matches_scipy():
    mean, std, action = np.array([0.5, -1.5]), np.array([0.2, 2.0]), jnp.array([0.1, 1.2])
    gaussian = Gaussian(jnp.array(mean), jnp.log(std))
    assert gaussian.log_prob(action) == pytest.approx(stats.norm(mean, std).logpdf(action).sum(), rel=1e-5)
    assert gaussian.entropy() == pytest.approx(stats.norm(mean, std).entropy().sum(), rel=1e-5)
    assert (gaussian.overshoot(), gaussian.saturation(action)) == (0.25, 0.5)


def test_categorical_matches_scipy():
    categorical = Categorical(jnp.log(jnp.array([2.0, 3.0, 5.0])))
    assert categorical.log_prob(jnp.array(1)) == pytest.approx(np.log(0.3), rel=1e-5)
    assert categorical.entropy() == pytest.approx(stats.entropy([2, 3, 5]), rel=1e-5)
