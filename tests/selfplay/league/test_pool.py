import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents.rl.ppo import PPO, PPOSettings
from arena import DohyoError, Spaces
from selfplay import SAMPLERS
from selfplay.league.pool import Kind, Pool
from selfplay.league.samplers import sample
from selfplay.league.settings import LeagueSettings

KEY = jax.random.key(0)


def policy(hidden=(4,), mark=0.0):
    agent = PPO(PPOSettings(hidden=hidden), Spaces(("a",), ("u",)))
    return agent.policy(agent.init(KEY)).replace(obs_mean=jnp.array([mark]))


def filled(snapshots, slots):
    pool, first = Pool.create(slots, first=policy()), policy()
    for serial in range(1, snapshots):
        pool = jax.jit(Pool.add)(pool, first.replace(obs_mean=jnp.array([float(serial)])))
    return pool


def with_win_rates(pool, rates):
    return pool.replace(games=jnp.full(len(rates), 1e6), score=1e6 * jnp.array(rates))


def drawn(pool, **settings):
    """How often each slot is drawn."""
    slots = jax.vmap(lambda key: sample(pool, LeagueSettings(**settings), key))(jax.random.split(KEY, 4000))
    return np.bincount(slots, minlength=len(pool.serials)) / 4000


def test_a_full_pool_stays_spread_over_time_and_each_snapshot_keeps_its_normaliser():
    pool = filled(100, slots=10)
    assert pool.serials.tolist() == pool.policies.obs_mean[:, 0].tolist()
    serials = np.sort(pool.serials)
    assert (serials[0], serials[-1]) == (0, 99)
    assert np.diff(serials).max() <= 25


def grown(slots, snapshots, delta):
    first = policy()
    return jax.lax.fori_loop(
        1, snapshots, lambda _, pool: pool.add(first, delta=delta), Pool.create(slots, first=first)
    )


def test_the_default_pool_holds_every_snapshot_of_the_later_half():
    pool = grown(32, 41, LeagueSettings().expired_share)
    assert sorted(pool.serials[drawn(pool) > 0].tolist()) == list(range(20, 41))


@pytest.mark.parametrize("delta", [0.25, 0.5, 0.8])
def test_a_crowded_pool_wastes_no_slot_and_spans_what_delta_uniform_draws_from(delta):
    pool = grown(16, 401, delta)
    assert (drawn(pool, delta=delta) > 0).all()
    edges = np.sort([delta * 400, *pool.serials.tolist()])
    assert np.diff(edges).max() <= 2.5 * (1 - delta) * 400 / 16
    assert np.mean(pool.serials) == pytest.approx((1 + delta) * 200, abs=0.1 * (1 - delta) * 400)


def test_only_delta_uniform_lets_snapshots_expire_and_never_seeds_or_exploiters():
    assert LeagueSettings(sampler="pfsp").expired_share == 0
    pool = Pool.create(4, [policy()], first=policy()).add(policy(), kind=Kind.EXPLOITER)
    for _ in range(3):
        pool = pool.add(policy(), delta=0.75)
    assert sorted(pool.serials.tolist()) == [0, 2, 4, 5]


def test_a_full_pool_keeps_its_seeds_and_the_opponent_that_beats_the_learner():
    pool = Pool.create(5, [policy()], first=policy())
    for _ in range(6):
        pool = with_win_rates(pool, jnp.where(pool.serials == 2, 0.2, 1.0).tolist()).add(policy())
    assert {0, 1, 2, 7} <= set(pool.serials.tolist())
    assert pool.games[pool.serials == 7] == 0


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"sampler": "latest"}, [0, 0, 0, 1]),
        ({"sampler": "uniform"}, [1, 1, 1, 1]),
        ({"sampler": "delta_uniform", "delta": 0.5}, [0, 0, 1, 1]),
        ({"sampler": "delta_uniform", "delta": 1.0}, [0, 0, 0, 1]),
        ({"sampler": "pfsp", "weighting": "hard"}, [0, 0.16, 0.64, 0.25]),
        ({"sampler": "pfsp", "weighting": "linear"}, [0, 0.4, 0.8, 0.5]),
        ({"sampler": "pfsp", "weighting": "variance"}, [0, 0.24, 0.16, 0.25]),
        ({"sampler": "rating_matched", "rating_width": 100}, np.exp([-8, -0.5, -2, 0])),
        ({"sampler": "curriculum", "mastery": 0.7}, [0, 4, 1, 2]),
        ({"sampler": "curriculum", "mastery": 0.1}, [1, 1, 1, 1]),
    ],
)
def test_samplers(settings, expected):
    pool = with_win_rates(filled(4, slots=6), [1.0, 0.6, 0.2, 0.5, 0.0, 0.0])
    pool = pool.replace(ratings=jnp.array([0.0, 300, 600, 400, 400, 400]), learner_rating=jnp.float32(400))
    np.testing.assert_allclose(drawn(pool, **settings), np.append(expected, [0, 0]) / np.sum(expected), atol=0.025)


def test_delta_uniform_never_outgrows_seeds_and_exploiters():
    pool = Pool.create(8, [policy()], first=policy()).add(policy(), kind=Kind.EXPLOITER).add(policy()).add(policy())
    assert (drawn(pool, sampler="delta_uniform", delta=1.0) > 0).tolist() == [1, 0, 1, 0, 1, 0, 0, 0]


def test_a_sampler_of_one_s_own_can_t_draw_an_empty_slot():
    SAMPLERS["odd"] = lambda pool, settings: pool.serials % 2 == 1
    np.testing.assert_allclose(drawn(filled(4, slots=6), sampler="odd"), [0, 0.5, 0, 0.5, 0, 0], atol=0.025)


def test_one_bout_moves_elo_as_the_textbook_says():
    pool = filled(2, slots=2).replace(ratings=jnp.array([0.0, 400.0]))
    pool = pool.record(jnp.array([[0, 0, 0], [1, 0, 0]]), fade=1.0, elo_k=22.0)
    # Against 400 points more, 1/11 of a point was expected.
    np.testing.assert_allclose([pool.learner_rating, *pool.ratings], [20, 0, 380], atol=1e-3)


@pytest.mark.parametrize("bouts", [1, 10_000])
def test_elo_settles_at_the_true_gaps_however_many_bouts_an_iteration_has(bouts):
    results = bouts * jnp.array([[10, 0, 1], [4, 3, 4]])
    pool = jax.lax.fori_loop(0, 300, lambda _, pool: pool.record(results, 0.5, 16.0), filled(2, slots=2))
    np.testing.assert_allclose(pool.learner_rating - pool.ratings, [400, 0], atol=2)
    np.testing.assert_array_equal(pool.results, 300 * results)
    np.testing.assert_allclose(pool.games, 2 * 11 * bouts)


def test_another_shape_is_refused():
    with pytest.raises(DohyoError, match=r"one shape.*\(4,\).*\(5,\)"):
        filled(1, slots=2).add(policy(hidden=(5,)))
