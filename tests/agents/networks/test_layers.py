import jax
import jax.numpy as jnp
import numpy as np

from agents.networks.layers import elu


def test_elu_and_its_first_two_derivatives_are_those_of_jax():
    x = jnp.array([-200.0, -3.0, -0.1, 0.2, 4.0, 200.0])
    ours, theirs = elu, jax.nn.elu
    for _ in range(3):
        np.testing.assert_allclose(jax.vmap(ours)(x), jax.vmap(theirs)(x), atol=1e-6)
        ours, theirs = jax.grad(ours), jax.grad(theirs)


def test_elu_has_a_slope_of_one_at_zero():
    assert jax.grad(elu)(0.0) == 1
