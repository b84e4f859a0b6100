import io
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents import SCRIPTED
from agents.io import storage
from agents.rl.ppo import PPO, PPOSettings
from arena import DohyoError, Mirror, Spaces
from tests.helpers import assert_same

KEY = jax.random.key(0)
SPACES = Spaces(("a", "b"), ("u", "v"))
WIDER = Spaces(("new", "b", "a"), ("u", "v"))
OBS = jax.random.normal(KEY, (5, 3))


@pytest.fixture(scope="module")
def policy():
    agent = PPO(PPOSettings(hidden=(8,)), SPACES)
    return agent.policy(agent.init(KEY)).replace(obs_mean=jnp.array([1.0, 2.0]), obs_std=jnp.array([0.5, 3.0]))


def test_features_are_read_by_name(policy):
    policy.check_fits(WIDER)
    assert_same(policy.act({"state": OBS}, WIDER, KEY), policy.act({"state": OBS[:, [2, 1]]}, SPACES, KEY))


def test_an_heir_acts_as_its_parent_did(policy):
    spaces = Spaces(WIDER.features, ("v", "extra", "u"))
    agent = PPO(PPOSettings(hidden=(8,)), spaces)
    actions = agent.policy(agent.init(KEY, policy)).act({"state": OBS}, spaces, KEY)
    np.testing.assert_allclose(actions[:, [2, 0]], policy.act({"state": OBS}, WIDER, KEY), atol=1e-6)
    assert (actions[:, 1] == 0).all()


def test_an_heir_takes_an_input_that_it_lacks_at_its_parent_s_mean(policy):
    spaces = Spaces(("a",), SPACES.actions)
    agent, at_mean = PPO(PPOSettings(hidden=(8,)), spaces), OBS[:, :2].at[:, 1].set(policy.obs_mean[1])
    actions = agent.policy(agent.init(KEY, policy)).act({"state": OBS[:, :1]}, spaces, KEY)
    np.testing.assert_allclose(actions, policy.act({"state": at_mean}, SPACES, KEY), atol=1e-6)


def test_a_lopsided_parent_is_not_forced_into_symmetry(policy):
    mirror = Mirror((1, 0), (1.0, 1.0))
    agent = PPO(PPOSettings(hidden=(8,)), Spaces(SPACES.features, SPACES.actions, False, mirror, mirror))
    with pytest.raises(DohyoError, match="symmetric=False"):
        agent.init(KEY, policy)


@pytest.mark.parametrize(
    ("spaces", "message"), [(Spaces(("a",), ("u", "v")), "reads b"), (Spaces(("a", "b"), ("u",)), "differ in v")]
)
def test_a_misfit_is_explained(policy, spaces, message):
    with pytest.raises(DohyoError, match=message):
        policy.check_fits(spaces)


def test_a_file_holds_the_policy_with_its_normaliser(policy, tmp_path):
    (tmp_path / "p.npz").write_bytes(storage.encode(storage.StoredPolicy(policy, {"name": "toy"}, 2**40)))
    loaded = storage.load(tmp_path / "p.npz")
    assert_same(loaded.policy, policy)
    assert (loaded.task, loaded.step) == ({"name": "toy"}, 2**40)


def archive(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: b"", "damaged"),
        (lambda good: good[:-200], "damaged"),
        (lambda good: good[:900] + b"?!?!" + good[904:], "damaged"),
        (lambda good: archive(x=np.array([print], object)), "not a Dohyo policy"),
        (lambda good: archive(header=json.dumps({"kind": "replay"})), "is a replay"),
        (lambda good: archive(header=json.dumps({"kind": "policy", "format": 99})), "Upgrade"),
    ],
)
def test_a_bad_file_is_explained(policy, tmp_path, spoil, message):
    (tmp_path / "p.npz").write_bytes(spoil(storage.encode(storage.StoredPolicy(policy, {}, 0))))
    with pytest.raises(DohyoError, match=message):
        storage.load(tmp_path / "p.npz")


def test_scripted_players():
    obs = {"state": jnp.ones((1000, 2))}
    assert not SCRIPTED["still"].act(obs, SPACES, KEY).any()
    actions = SCRIPTED["random"].act(obs, SPACES, KEY)
    assert (actions.min(), actions.mean(), actions.max()) == pytest.approx((-1, 0, 1), abs=0.05)
