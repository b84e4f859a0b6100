"""How often each interval that Dohyo calls 95% holds the truth. The figures in docs/statistics.md come from here.

`pytest -s` prints them. The bounds leave room for the noise of each simulation.
"""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import arena
from agents import SCRIPTED
from selfplay import tournament
from selfplay.evaluation import ratings, robustness
from selfplay.evaluation.episodes import Results
from selfplay.report.bouts import Judging
from selfplay.study import statistics
from selfplay.study.probe import probe
from selfplay.sweep.estimates import curve
from tests import toys
from tests.selfplay.evaluation.test_ratings import simulate

SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.exponential(size=size),
    "two_humps": lambda random, size: random.normal(size=size) - 5 * (random.random(size) < 0.2),
    "rare_events": lambda random, size: random.poisson(0.3, size).astype(float),
}
STEEP = [0, -150, -450, -650, -1050, -1850, -2650, -3500]  # as among the default recipe's snapshots


@pytest.fixture
def random():
    return np.random.default_rng(0)


def coverage(ends, truth):
    low, high = np.moveaxis(np.array(ends, float), -1, 0)
    share = np.mean((low <= truth) & (truth <= high))
    print(f" {share:.1%}", end="")
    return share


def stated(estimates):
    """The ends of those of a study's estimates that have any."""
    return [(each["low"], each["high"]) for each in estimates if each["low"] is not None]


@pytest.mark.parametrize("episodes", [10, 32, 100, 400])
def test_rates_of_matches_exploits_robustness_sweeps_and_studies(episodes, random):
    rates = np.linspace(0.025, 0.975, 39)
    low, high = ratings.wilson(random.binomial(episodes, rates, (4000, len(rates))), episodes)
    assert coverage(np.stack([low, high], axis=-1), rates) == pytest.approx(0.955, abs=0.01)
    assert np.mean((low <= rates) & (rates <= high), axis=0).min() > 0.9  # Counts are whole, so it varies by rate.


@pytest.mark.parametrize("seeds", [2, 3, 5, 10, 20])
@pytest.mark.parametrize(("shape", "least"), [("normal", 0.94), ("skewed", 0.92), ("two_humps", 0.94)])
def test_a_sweep_s_interquartile_mean(seeds, shape, least, random):
    truth = scipy.stats.trim_mean(SHAPES[shape](random, 200_000), 0.25)
    sweeps = SHAPES[shape](random, (40, seeds, 100))  # Each step of a curve is a sweep of its own.
    curves = [curve([np.column_stack([np.arange(100), run]) for run in runs]) for runs in sweeps]
    assert least < coverage(np.concatenate(curves)[:, 2:], truth) < 0.995


def played(returns, lengths, summary):
    zeros = np.zeros(len(returns))
    return robustness.estimates(Results(False, zeros, zeros, returns, lengths, summary, 0))


@pytest.mark.parametrize("episodes", [3, 10, 100])
def test_a_robustness_sweep_s_return(episodes, random):
    found = [played(row, np.ones(episodes), {}) for row in random.normal(size=(1000, episodes))]
    assert 0.935 < coverage([each["mean_return"][1:] for each in found], 0.0) < 0.985


@pytest.mark.parametrize(("episodes", "fall_rate"), [(10, 0.1), (10, 0.5), (100, 0.01), (100, 0.05)])
def test_a_robustness_sweep_s_return_and_length_when_some_episodes_end_in_a_fall(episodes, fall_rate, random):
    falls = random.random((600, episodes)) < fall_rate
    lengths = np.where(falls, random.uniform(0, 300, falls.shape), 300)
    returns = lengths * random.normal(1, 0.05, falls.shape)
    endings = [{"ended_by/fall": row, "ended_by/time_limit": ~row} for row in falls]
    found = list(map(played, returns, lengths, endings))
    for figure in ("mean_return", "mean_ep_len"):
        assert coverage([each[figure][1:] for each in found], 300 - 150 * fall_rate) > 0.92


@pytest.mark.parametrize("episodes", [24, 64])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_study_s_measures_and_paired_differences(episodes, shape, random):
    truth = SHAPES[shape](random, 200_000).mean()
    one, other = SHAPES[shape](random, (2, 600, episodes))
    assert coverage(stated(map(statistics.interval, one)), truth) > 0.925
    assert coverage(stated(map(statistics.interval, one - other)), 0.0) > 0.925


def test_a_probe_s_accuracy_when_there_is_nothing_to_find(random):
    probes = [probe(random.normal(size=(24, 2, 32))) for _ in range(400)]
    assert coverage(stated(each["accuracy"] for each in probes), 0.5) > 0.92


@pytest.mark.parametrize("episodes", [Judging().episodes, 100])
@pytest.mark.parametrize(
    "elo", [[0, 0], [0, -20, -50, -100, -200, -400, -700, -1000], STEEP], ids=["equals", "a_run", "steep"]
)
def test_the_ratings_of_tournaments_and_reports(episodes, elo, random):
    fits = [ratings.bradley_terry(simulate(np.array(elo), episodes, random)) for _ in range(300)]
    ends = [np.stack([fit.elo - fit.margin, fit.elo + fit.margin], axis=-1)[1:] for fit in fits]
    assert coverage(ends, np.array(elo[1:])) > 0.92


class Lottery(toys.Duel):
    """The start alone decides who wins, so pairings that shared their starts would share all of their results."""

    def step(self, state, action):
        outcome = jnp.sign(state.obs["state"][0, 0]) * jnp.array([1.0, -1.0])
        return state.replace(outcome=outcome, terminated=jnp.ones((), bool))


def test_a_tournament_among_equals_whose_starts_decide_the_bouts():
    task, players = Lottery(arena.TaskSettings()), dict.fromkeys("abcdefgh", SCRIPTED["still"])
    fits = [ratings.bradley_terry(tournament(task, players, 8, seed).points) for seed in range(100)]
    assert coverage([(fit.elo[-1] - fit.margin[-1], fit.elo[-1] + fit.margin[-1]) for fit in fits], 0.0) > 0.89
