import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents.networks.attention import Entities
from agents.networks.mlp import MLP, symmetrise
from agents.rl.ppo import PPO, PPOSettings
from arena import DohyoError, Mirror, Spaces
from arena.utils import trees

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
INPUTS, OUTPUTS, THINGS = Mirror((1, 0), (1.0, 1.0)), Mirror((0, 2, 1), (-1.0, 1.0, 1.0)), Mirror((0, 1), (1.0, -1.0))
X, VALUES = (jnp.asarray(RANDOM.normal(size=shape), "f") for shape in ((6, 2), (6, 5, 2)))
MASK = jnp.arange(5)[None] < jnp.array([1, 2, 3, 4, 5, 3])[:, None]
SPACES = Spaces(("a", "b"), ("x", "y", "z"), entities=("p", "q"))
NETWORK = MLP((6,), 3, attention=8)


@pytest.fixture(scope="module")
def layers():
    return jax.tree.map(lambda leaf: leaf + 0.1, jax.jit(NETWORK.init)(KEY, X, Entities(VALUES, MASK))["params"])


@jax.jit
def forward(layers, x=X, values=VALUES, mask=MASK):
    return NETWORK.apply({"params": layers}, x, Entities(values, mask))


def test_neither_the_order_of_entities_nor_masked_ones_change_anything(layers):
    expected, order = forward(layers), np.array([3, 0, 4, 2, 1])
    np.testing.assert_allclose(forward(layers, X, VALUES[:, order], MASK[:, order]), expected, atol=1e-5)
    np.testing.assert_array_equal(forward(layers, X, jnp.where(MASK[..., None], VALUES, jnp.nan)), expected)
    np.testing.assert_allclose(forward(layers, X, VALUES[:, :3], MASK[:, :3])[:3], expected[:3], atol=1e-5)
    changed = np.abs(forward(layers, X, VALUES.at[:, 2].add(1.0)) - expected).max(axis=1) > 1e-4
    np.testing.assert_array_equal(changed, MASK[:, 2])


def test_it_runs_as_the_benches_of_a_real_run_call_it():
    network, x = MLP((128, 128), 36, attention=32), jnp.ones(85)
    inputs = (x, Entities(jnp.ones((9, 17)), jnp.ones(9, bool)))
    params = jax.jit(network.init)(KEY, *inputs)
    benches = jax.jit(jax.vmap(jax.vmap(jax.vmap(network.apply, (0, None, None)))))
    outputs = benches(trees.repeat(params, 16, 1, 2), *trees.repeat(inputs, 16, 1, 8, 1))
    np.testing.assert_allclose(outputs[-1, 0, 1, -1, 0], jax.jit(network.apply)(params, *inputs), atol=1e-4)


def test_symmetric_weights_mirror(layers):
    layers = jax.jit(symmetrise, static_argnums=(1, 2, 3))(layers, INPUTS, OUTPUTS, THINGS)
    np.testing.assert_allclose(forward(layers, INPUTS(X), THINGS(VALUES)), OUTPUTS(forward(layers)), atol=1e-5)
    assert np.abs(forward(layers, X, THINGS(VALUES)) - forward(layers)).max() > 1e-3


def test_an_heir_acts_as_its_parent_did_with_or_without_attention():
    obs, wider = {"state": X, "entities": VALUES, "mask": MASK}, dataclasses.replace(SPACES, features=("c", "b", "a"))
    for attention in (0, 8):
        elder, heir = (PPO(PPOSettings(hidden=(4,), attention=a), s) for a, s in ((attention, SPACES), (8, wider)))
        parent = elder.policy(jax.jit(elder.init)(KEY))
        child = heir.policy(jax.jit(heir.init)(jax.random.key(1), parent))
        actions = child.act(obs | {"state": X[:, [0, 1, 0]]}, wider, KEY)
        np.testing.assert_allclose(actions, parent.act(obs, SPACES, KEY), atol=1e-6)
    with pytest.raises(DohyoError, match=r"agent\.attention=8"):
        PPO(PPOSettings(hidden=(4,)), SPACES).init(KEY, parent)
    with pytest.raises(DohyoError, match="entities"):
        parent.check_fits(dataclasses.replace(SPACES, entities=()))


def test_attention_needs_entities():
    with pytest.raises(DohyoError, match="shows entities"):
        PPO(PPOSettings(attention=8), dataclasses.replace(SPACES, entities=()))
