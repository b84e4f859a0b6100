"""A user's Flax module as a network."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import agents
import arena
import selfplay
from agents.io import export
from arena import DohyoError
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import stop_at

KEY = jax.random.PRNGKey(0)


class Residual(nn.Module):
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(self.hidden[0])(x)
        return x + nn.Dense(self.hidden[0])(nn.relu(nn.LayerNorm()(x)))


def test_it_trains_through_stages_resumes_and_plays(monkeypatch, tmp_path):
    monkeypatch.setitem(agents.NETWORKS._entries, "residual", agents.FlaxNetwork(Residual))
    recipe = toys.get_config() | {"checkpoint_every": 12 * toys.BATCH}
    recipe["agent"] |= {"network": "residual", "symmetric": False}
    with pytest.raises(KeyboardInterrupt):
        selfplay.train(recipe, tmp_path, hooks=[stop_at(6)])
    assert selfplay.train(recipe, tmp_path) == 12 * toys.BATCH
    stored = load_trained(str(tmp_path))
    assert (stored.policy.network, stored.policy.hidden) == ("residual", (16,))
    assert selfplay.play(arena.make("duel"), stored.policy, agents.SCRIPTED["still"], 200).report()["win_rate"] > 0.7
    with pytest.raises(DohyoError, match="no method `torso_to_onnx`"):
        export.encode(stored, {})


def untrained(monkeypatch, torso):
    monkeypatch.setitem(agents.NETWORKS._entries, "mine", agents.FlaxNetwork(torso))
    kind = agents.AGENTS["ppo"]
    agent = kind(kind.Settings(hidden=(4,), network="mine"), arena.Spaces(("a", "b", "c"), ("push",)))
    return agent.policy(jax.jit(agent.init)(KEY))


def test_it_acts_the_same_with_other_features(monkeypatch):
    policy = untrained(monkeypatch, Residual)
    heir = policy.adapt(arena.Spaces(("c", "new", "a", "b"), ("push",)))
    features, best = jax.random.normal(KEY, (5, 4)), jax.jit(agents.Policy.best)
    np.testing.assert_allclose(best(heir, features), best(policy, features[:, [2, 3, 0]]), atol=1e-6)


@pytest.mark.parametrize(
    ("torso", "complaint"),
    [
        (lambda: nn.Dense(4), "with `agent.hidden` alone"),
        (lambda hidden: nn.BatchNorm(use_running_average=True), "this one has `batch_stats`"),
        (lambda hidden: nn.Sequential([nn.LayerNorm(), nn.Dense(4)]), "Begin the module with a Dense layer"),
        (lambda hidden: nn.Sequential([jax.numpy.cumsum, nn.Dense(4)]), "Begin the module with a Dense layer"),
        (nn.Dense(4), "takes a module's class"),
    ],
)
def test_what_a_module_cannot_do_is_refused_with_a_cure(monkeypatch, torso, complaint):
    with pytest.raises(DohyoError, match=complaint):
        untrained(monkeypatch, torso).adapt(arena.make("duel").spaces)


def test_a_bare_module_in_the_registry_is_refused(monkeypatch):
    monkeypatch.setitem(agents.NETWORKS._entries, "bare", Residual)
    with pytest.raises(DohyoError, match=r"Wrap a Flax module in agents\.FlaxNetwork"):
        selfplay.Trainer(toys.recipe(agent={"network": "bare"}))
