import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents.ppo import PPO, PPOSettings
from arena import DohyoError, Spaces
from selfplay.pool import LeagueSettings, Pool, sample

KEY = jax.random.key(0)


def policy(hidden=(4,), mark=0.0):
    agent = PPO(PPOSettings(hidden=hidden), Spaces(("a",), ("u",)))
    return agent.policy(agent.init(KEY)).replace(obs_mean=jnp.array([mark]))


def filled(snapshots, slots):
    pool = Pool.create(policy(), slots)
    for serial in range(1, snapshots):
        pool = jax.jit(Pool.add)(pool, policy(mark=float(serial)))
    return pool


def test_a_full_pool_replaces_its_oldest_and_each_snapshot_keeps_its_normaliser():
    pool = filled(4, slots=3).replace(games=jnp.ones(3)).add(policy(mark=4.0))
    assert pool.serials.tolist() == pool.policies.obs_mean[:, 0].tolist() == [3, 4, 2]
    assert pool.games.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("settings", "snapshots", "expected"),
    [
        ({"sampler": "latest"}, 10, [9]),
        ({"sampler": "uniform"}, 3, [0, 1, 2]),
        ({"sampler": "uniform"}, 10, range(2, 10)),
        ({"sampler": "delta_uniform", "delta": 0.5}, 7, [3, 4, 5, 6]),
        ({"sampler": "delta_uniform", "delta": 1.0}, 10, [9]),
        ({"sampler": "delta_uniform", "delta": 0.0}, 1, [0]),
    ],
)
def test_samplers(settings, snapshots, expected):
    pool = filled(snapshots, slots=8)
    slots = jax.vmap(lambda key: sample(pool, LeagueSettings(**settings), key))(jax.random.split(KEY, 4000))
    serials, counts = np.unique(pool.serials[slots], return_counts=True)
    assert serials.tolist() == list(expected)
    np.testing.assert_allclose(counts / 4000, 1 / len(serials), atol=0.03)


def test_another_shape_is_refused():
    with pytest.raises(DohyoError, match=r"one shape.*\(4,\).*\(5,\)"):
        filled(1, slots=2).add(policy(hidden=(5,)))
