import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents import SCRIPTED
from agents.networks.distributions import Categorical, Gaussian
from agents.policies.beta import Temperature, draw, temper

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


@pytest.mark.parametrize(
    ("temperature", "weights"),
    [(0, [0, 0, 1]), (1e-45, [0, 0, 1]), (0.5, [1, 4, 25]), (1, [1, 2, 5]), (1000, [1, 1, 1])],
)
def test_a_temperature_divides_the_logits(temperature, weights):
    distribution = Categorical(jnp.log(jnp.tile(jnp.array([[1.0, 2.0, 5.0]]), (COUNT, 1))))
    choices = draw(distribution, KEY, Temperature(temperature))
    assert np.bincount(choices, minlength=3) / COUNT == pytest.approx(np.array(weights) / sum(weights), abs=0.015)


@pytest.mark.parametrize("temperature", [0, 0.01, 1, 3])
def test_a_temperature_multiplies_the_deviation(temperature):
    distribution = Gaussian(jnp.zeros((COUNT, 1)), jnp.log(jnp.full((COUNT, 1), 0.2)))
    actions = np.asarray(draw(distribution, KEY, Temperature(temperature)))
    assert actions.std() == pytest.approx(0.2 * temperature, rel=0.03)
