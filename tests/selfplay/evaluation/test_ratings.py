import choix
import nashpy
import numpy as np
import pytest
from scipy import stats

from selfplay.evaluation import ratings
from selfplay.evaluation.nash import nash_mixture
from selfplay.league.pool import LOGITS_PER_ELO

ROCK_PAPER_SCISSORS = np.array([[0, 0, 100], [100, 0, 0], [0, 100, 0]])


def simulate(elo, games, rng):
    wins = np.triu(rng.binomial(games, 1 / (1 + 10 ** (-np.subtract.outer(elo, elo) / 400))), 1)
    return wins + np.tril(games - wins.T, -1)


def test_ten_wins_to_one_are_400_points():
    fit = ratings.bradley_terry(np.array([[0, 1000], [10_000, 0]]))
    np.testing.assert_allclose(fit.elo, [0, 400], atol=0.1)
    # The variance of a log of odds is 1/wins + 1/losses.
    np.testing.assert_allclose(fit.margin, [0, 1.96 * (1 / 1000 + 1 / 10_000) ** 0.5 / LOGITS_PER_ELO], atol=0.05)


@pytest.mark.parametrize("spread", [100, 1500])
def test_bradley_terry_agrees_with_choix_even_where_some_never_lose(spread):
    rng = np.random.default_rng(spread)
    wins = simulate(rng.normal(0, spread, 6), 20, rng)
    games = [pair for pair, count in np.ndenumerate(wins) for _ in range(count)]
    theirs = choix.opt_pairwise(6, games, alpha=(ratings.PRIOR_ELO * LOGITS_PER_ELO) ** -2 / 2, tol=1e-10)
    np.testing.assert_allclose(ratings.bradley_terry(wins, 2).elo, (theirs - theirs[2]) / LOGITS_PER_ELO, atol=0.5)


def test_95_in_100_intervals_hold_the_true_rating():
    rng, elo = np.random.default_rng(0), np.array([0, 50, 200, 450, -100])
    fits = [ratings.bradley_terry(simulate(elo, 100, rng)) for _ in range(400)]
    assert np.mean([np.abs(fit.elo - elo)[1:] <= fit.margin[1:] for fit in fits]) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(("wins", "games"), [(0, 10), (7, 10), (400, 400)])
def test_wilson_agrees_with_scipy(wins, games):
    expected = stats.binomtest(wins, games).proportion_ci(method="wilson")
    np.testing.assert_allclose(ratings.wilson(wins, games), expected, atol=1e-6)


def test_cyclicity_tells_a_circle_from_a_ladder_and_from_noise():
    rng = np.random.default_rng(0)
    assert ratings.cycles(ROCK_PAPER_SCISSORS) == (1, 1.0)
    with_a_weakling = np.pad(ROCK_PAPER_SCISSORS, (0, 1))
    with_a_weakling[:3, 3] = 100
    assert ratings.cycles(with_a_weakling) == (1, 0.25)
    ladder, equals = simulate(np.arange(12) * 60, 100, rng), simulate(np.zeros(12), 100, rng)
    assert ratings.cycles(ladder) == ratings.cycles(equals) == ratings.cycles(np.zeros((3, 3))) == (0, 0.0)


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ([[0, -1, 2], [1, 0, -1], [-2, 1, 0]], [1 / 4, 1 / 2, 1 / 4]),
        ([[0, -1, 1, 1], [1, 0, -1, -1], [-1, 1, 0, 0], [-1, 1, 0, 0]], [1 / 3, 1 / 3, 1 / 6, 1 / 6]),  # a duplicate
        ([[0, -0.02, 2], [0.02, 0, 0.02], [-2, -0.02, 0]], [0, 1, 0]),
        ([[0, 0], [0, 0]], [1 / 2, 1 / 2]),
    ],
)
def test_nash_mixtures_that_are_known(edges, expected):
    np.testing.assert_allclose(nash_mixture(0.5 + np.array(edges) / 4), expected, atol=1e-3)


@pytest.mark.parametrize("players", [3, 5, 10, 20, 60])
def test_nash_agrees_with_nashpy(players):
    rng = np.random.default_rng(players)
    for _ in range(5):
        edges = np.triu(rng.uniform(-0.5, 0.5, (players, players)), 1)
        edges -= edges.T  # such a game has one equilibrium
        np.testing.assert_allclose(nash_mixture(0.5 + edges), nashpy.Game(edges).linear_program()[0], atol=2e-3)
