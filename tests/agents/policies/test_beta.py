import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents import SCRIPTED
from agents.networks.distributions import Categorical, Gaussian
from agents.policies.beta import draw, temper

COUNT, KEY = 20_000, jax.random.key(0)


@pytest.mark.parametrize(
    ("beta", "weights"),
    [(1, [0, 0, 1]), (0.8, [1, 4, 25]), (0.5, [1, 2, 5]), (0, [1, 1, 1]), (-0.5, [10, 5, 2]), (-1, [1, 0, 0])],
)
def test_choices(beta, weights):
    choices = draw(Categorical(jnp.log(jnp.tile(jnp.array([[1.0, 2.0, 5.0]]), (COUNT, 1)))), KEY, beta)
    np.testing.assert_allclose(np.bincount(choices, minlength=3) / COUNT, np.divide(weights, sum(weights)), atol=0.012)


@pytest.mark.parametrize(
    ("beta", "mean", "std"), [(1, 0.3, 0), (0.8, 0.3, 0.2 / 2**0.5), (0.5, 0.3, 0.2), (0, 0, 3**-0.5)]
)
def test_continuous_actions(beta, mean, std):
    actions = np.asarray(draw(Gaussian(jnp.full((COUNT, 1), 0.3), jnp.log(jnp.full((COUNT, 1), 0.2))), KEY, beta))
    assert (actions.mean(), actions.std()) == pytest.approx((mean, std), abs=0.01)


def test_a_script_stays_as_it_is():
    assert temper(SCRIPTED["still"], -1) is SCRIPTED["still"]
