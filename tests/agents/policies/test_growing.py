"""A policy moves into a wider or a recurrent network, and acts as before."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import agents
import arena
import selfplay
from agents.io import storage
from agents.io.storage import StoredPolicy
from agents.policies import growing
from arena import DohyoError
from selfplay.config.recipes import resolve
from selfplay.store.players import load_trained
from tests import toys

KEY = jax.random.PRNGKey(0)
SPACES = arena.Spaces(
    ("left", "right", "x"),
    ("a", "b"),
    False,
    arena.Mirror((1, 0, 2), (1.0, 1.0, -1.0)),
    arena.Mirror((1, 0), (1.0, 1.0)),
)


def start(parent=None, spaces=SPACES, **settings):
    agent = agents.AGENTS["ppo"](agents.AGENTS["ppo"].Settings(**settings), spaces)
    return agent.policy(jax.jit(agent.init)(KEY, parent))


@jax.jit
def means(policy, features):
    """The mean actions on the second of two steps."""
    memory = policy.remember(policy.remember(policy.blank_memory(len(features)), features[::-1]), features)
    return policy.distribution(features, None, memory).mean


@pytest.mark.parametrize("settings", [{"hidden": (512, 512)}, {"hidden": (128, 256), "network": "gru"}])
def test_the_champion_keeps_its_actions(settings):
    task = arena.make("sumo", engine="native")
    parent = selfplay.load_player("pretrained:sumo", task)
    heir = start(parent, task.spaces, **settings)
    features = parent.obs_mean[None] + parent.obs_std[None] * jax.random.normal(KEY, (64, len(parent.features)))
    assert (heir.hidden, heir.symmetric) == (settings["hidden"], True)
    np.testing.assert_allclose(means(heir, features), means(parent, features), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("old", "new", "network"), [((3, 4), (6, 7), "mlp"), ((3,), (5,), "gru")])
def test_odd_widths_stay_symmetric_and_every_new_weight_learns(old, new, network):
    parent = start(hidden=old, network=network)
    parent = parent.replace(layers=jax.tree.map(lambda weights: 3 * weights, parent.layers))
    heir = start(parent, hidden=new, network=network)
    features = jax.random.normal(KEY, (16, 3))
    np.testing.assert_allclose(means(heir, features), means(parent, features), atol=1e-5)
    mirrored = means(heir, SPACES.feature_mirror(features))
    np.testing.assert_allclose(mirrored, SPACES.action_mirror(means(heir, features)), atol=1e-5)

    gradient = jax.jit(jax.grad(lambda layers: jnp.sum((means(heir.replace(layers=layers), features) - 1) ** 2)))
    stepped = jax.tree.map(lambda weights, slope: weights - 0.01 * slope, heir.layers, gradient(heir.layers))
    assert all(np.all(slope) for slope in jax.tree.leaves(jax.device_get(gradient(stepped))))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"hidden": (8, 3), "network": "gru"}, r"has layers \(4, 4\), which can't become \(8, 3\)"),
        ({"hidden": (8,), "network": "gru"}, "but not narrowed, added or removed"),
        ({"hidden": (4, 4), "network": "gru", "memory_size": 8}, "needs agent.memory_size=64"),
        ({"hidden": (4, 4)}, "needs agent.network=gru"),
    ],
)
def test_a_network_that_cannot_hold_the_parent_is_refused(settings, complaint):
    parent = jax.eval_shape(lambda: start(hidden=(4, 4), network="gru"))
    with pytest.raises(DohyoError, match=complaint):
        start(parent, **settings)


def test_policies_of_different_sizes_grow_into_one_shape():
    policies = [start(hidden=(6, 2)), start(hidden=(2, 4), network="gru")]
    holder = jax.jit(growing.smallest_holder)(policies)
    features = jax.random.normal(KEY, (4, 3))
    for policy in policies:
        grown = jax.jit(growing.grow, static_argnums=2)(policy, holder, "It")
        assert grown.shape == agents.Shape((6, 4), 2, memory_size=64)
        np.testing.assert_allclose(means(grown, features), means(policy, features), atol=1e-6)


def test_a_seed_is_widened_to_the_pool():
    recipe = toys.recipe("sumo", agent={"hidden": [256, 130]}, league={"seeds": ["pretrained:sumo"]})
    trainer = selfplay.Trainer(recipe)
    assert jax.eval_shape(trainer.init, KEY).pool.policies.hidden == trainer.seeds[0].hidden == (256, 130)
    with pytest.raises(DohyoError, match="the seed pretrained:sumo has layers"):
        selfplay.Trainer(recipe | {"agent": {"hidden": [128]}})


@pytest.fixture
def attentive(tmp_path):
    """The file of a soccer player with attention."""
    task = arena.make("soccer", engine="native")
    kind = agents.AGENTS["ppo"]
    agent = kind(kind.Settings(attention=16), task.spaces)
    policy = jax.device_get(agent.policy(jax.jit(agent.init)(KEY)))
    (path := tmp_path / "attentive.npz").write_bytes(storage.encode(StoredPolicy(policy, task.settings.to_dict(), 0)))
    return str(path)


def test_a_learner_without_attention_shares_a_pool_with_a_seed_that_has_it(attentive):
    recipe = toys.recipe("soccer", agent={"hidden": [130, 128]}, league={"seeds": [attentive]})
    trainer = selfplay.Trainer(recipe)
    state = jax.jit(trainer.init)(KEY)
    learner, snapshot = trainer.policy(state), arena.utils.trees.take(state.pool.policies, 1)
    assert (learner.attention, snapshot.attention) == (0, 16)
    own, pooled = (policy.act(state.worlds.obs, trainer.spaces, KEY) for policy in (learner, snapshot))
    np.testing.assert_allclose(own, pooled, atol=1e-6)
    assert jax.eval_shape(trainer.iterate, state)[0].pool.policies.attention == 16


@pytest.mark.parametrize(("task", "attention"), [("kick_and_defend", 0), ("soccer", 16)])
def test_a_parent_keeps_its_attention_only_where_there_are_entities(attentive, task, attention):
    config = selfplay.default_config(task)
    config.update(engine="native", num_envs=8, init_from=attentive)
    trainer = selfplay.Trainer(config)
    assert jax.eval_shape(lambda: trainer.policy(trainer.init(KEY))).attention == attention


def test_a_seed_keeps_the_features_that_the_learner_drops():
    recipe = toys.recipe("sumo", agent={"hidden": [128, 130]}, league={"seeds": ["pretrained:sumo"]})
    recipe["task"]["observations"]["drop"] = ["time_left"]
    trainer = selfplay.Trainer(recipe)
    state, _ = jax.eval_shape(lambda: trainer.iterate(trainer.init(KEY)))
    assert state.pool.policies.features == (*trainer.spaces.features, "time_left")
    champion, (seed,) = load_trained("pretrained:sumo").policy, trainer.seeds
    features = jax.random.normal(KEY, (4, len(seed.features)))
    own = features[:, [seed.features.index(name) for name in champion.features]]
    np.testing.assert_allclose(means(seed, features), means(champion, own), atol=1e-4)


@pytest.mark.parametrize(("backend", "hidden"), [("cpu", [128, 128]), ("gpu", [512, 256])])
def test_an_accelerator_widens_a_shipped_policy(backend, hidden, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    config = resolve(selfplay.shipped_config("steer"), parent=load_trained("pretrained:walk"))
    assert config.agent["hidden"] == hidden
