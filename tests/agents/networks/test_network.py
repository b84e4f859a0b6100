"""A network that is defined here, and known to Dohyo only through its entry in `NETWORKS`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import agents
import arena
import selfplay
from agents.io import export, storage
from arena import DohyoError
from dohyo_bot import Export
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import assert_same

KEY = jax.random.key(0)


class Tanh(agents.Network):
    def init(self, key, shape, inputs, entities, output_scale):
        (width,), (first, second) = shape.hidden, jax.random.split(key)
        return {
            "in": jax.random.normal(first, (len(inputs), width)),
            "out": output_scale * jax.random.normal(second, (width, shape.outputs)),
        }

    def shape(self, params):
        width, outputs = params["out"].shape[-2:]
        return agents.Shape((width,), outputs)

    def apply(self, params, inputs, entities):
        return jnp.tanh(inputs @ params["in"]) @ params["out"]

    def to_onnx(self, graph, shape, inputs):
        hidden = graph.add("Tanh", graph.add("MatMul", inputs, graph.weight("in")))
        return graph.add("MatMul", hidden, graph.weight("out"))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(agents.NETWORKS._entries, "tanh", Tanh())


def untrained(task, **settings):
    agent = agents.AGENTS["ppo"](agents.AGENTS["ppo"].Settings(hidden=(4,), **settings), arena.make(task).spaces)
    return agent, agent.policy(agent.init(KEY))


def test_it_learns_in_self_play_and_is_saved_and_exported(tmp_path):
    selfplay.train(toys.recipe("duel", agent={"network": "tanh"}), tmp_path / "run")
    stored, task = load_trained(str(tmp_path / "run")), arena.make("duel")
    assert (stored.policy.network, set(stored.policy.layers)) == ("tanh", {"in", "out"})
    assert selfplay.play(task, stored.policy, agents.SCRIPTED["still"], 200).report()["win_rate"] > 0.7

    (path := tmp_path / "duel.onnx").write_bytes(export.encode(stored, {}))
    obs = np.array([[0.5, 0.0], [-0.3, 1.0]], np.float32)
    np.testing.assert_allclose(Export(path).act(obs), stored.policy.best(obs), atol=1e-5)
    assert_same(export.load(path).policy, stored.policy)
    assert export.load(path).policy.network == "tanh"


def test_what_it_does_not_implement_is_refused_by_name():
    with pytest.raises(DohyoError, match=r"no method `symmetrise`. Set agent.symmetric=False"):
        untrained("reach", network="tanh")
    _, policy = untrained("reach", network="tanh", symmetric=False)
    with pytest.raises(DohyoError, match="no method `adapt`"):
        policy.adapt(arena.make("duel").spaces)
    with pytest.raises(DohyoError, match=r"needs agent.network=tanh"):
        untrained("reach")[0].init(KEY, policy)


def test_an_unknown_network_is_refused_in_a_config_and_in_a_file(tmp_path):
    with pytest.raises(DohyoError, match="tahn"):
        selfplay.Trainer(toys.recipe(agent={"network": "tahn"}))
    policy = untrained("duel")[1].replace(network="absent")
    (path := tmp_path / "policy.npz").write_bytes(storage.encode(storage.StoredPolicy(policy, {}, 0)))
    with pytest.raises(DohyoError, match="needs the network 'absent'"):
        storage.load(path)
