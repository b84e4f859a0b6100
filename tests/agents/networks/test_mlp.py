import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents.networks.mlp import MLP, symmetrise
from arena import Mirror

INPUTS, OUTPUTS = Mirror((1, 0, 2, 3), (1.0, 1.0, -1.0, 1.0)), Mirror((0, 2, 1), (-1.0, 1.0, 1.0))
X, Y = jax.random.normal(jax.random.key(0), (16, 4)), jax.random.normal(jax.random.key(1), (16, 3))


@pytest.mark.parametrize("hidden", [(), (7,), (8, 6)])
def test_symmetric_weights_mirror_and_their_gradient_is_that_of_the_doubled_batch(hidden):
    network = MLP(hidden, 3)
    layers = jax.tree.map(lambda leaf: leaf + 0.1, network.init(jax.random.key(2), X)["params"])
    layers = symmetrise(layers, INPUTS, OUTPUTS)

    def forward(layers, x):
        return network.apply({"params": layers}, x)

    np.testing.assert_allclose(forward(layers, INPUTS(X)), OUTPUTS(forward(layers, X)), atol=1e-5)
    gradient = jax.grad(lambda layers, x, y: jnp.mean((forward(layers, x) - y) ** 2))
    doubled = gradient(layers, jnp.concatenate([X, INPUTS(X)]), jnp.concatenate([Y, OUTPUTS(Y)]))
    projected = symmetrise(gradient(layers, X, Y), INPUTS, OUTPUTS)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), projected, doubled)
