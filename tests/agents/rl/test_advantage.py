import jax.numpy as jnp
import numpy as np

from agents import Experience
from agents.rl.advantage import advantages


def estimate(terminated, truncated, valid=(1, 1, 1, 1, 1)):
    flags = (jnp.array(flag, bool) for flag in (terminated, truncated, valid))
    experience = Experience({}, None, None, jnp.array([1.0, 2, 3, 4, 5]), {}, *flags)
    value, next_value = jnp.array([2.0, 4, 6, 8, 10]), jnp.array([4.0, 100, 8, 20, 12])
    return advantages(experience, value, next_value, discount=0.5, gae_lambda=0.5)


def test_by_hand_across_both_kinds_of_ending():
    # Step 1 terminates, so its next value of 100 counts for nothing: 2 - 4 = -2.
    # Step 3 is truncated, so it bootstraps from its own last observation: 4 + 20 / 2 - 8 = 6.
    # Steps 0, 2 and 4 each have a TD error of 1, and take a quarter of what follows in their episode.
    expected = [1 - 2 / 4, -2, 1 + 6 / 4, 6, 1]
    np.testing.assert_allclose(estimate(terminated=[0, 1, 0, 0, 0], truncated=[0, 0, 0, 1, 0]), expected)


def test_a_broken_step_passes_nothing_back():
    actual = estimate(terminated=[0, 1, 0, 0, 0], truncated=[0, 0, 0, 1, 0], valid=[1, 1, 1, 0, 1])
    np.testing.assert_allclose(actual[2:4], [1, 0])
