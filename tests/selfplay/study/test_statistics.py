import numpy as np
import pytest
import scipy.stats

from selfplay.study import statistics
from selfplay.study.config import StudyConfig
from selfplay.study.findings import compare
from selfplay.study.probe import probe

PHASES = [{"name": "a"}, {"name": "b", "cues": "light"}, {"name": "c", "instruction": "Run!"}]
CONFIG = StudyConfig.parse({"phases": PHASES})


def test_p_is_the_exact_test_s_with_holm_s_correction():
    differences = np.random.default_rng(0).normal([1.0, 0.5, 0], 1, (10, 3)) * [1, 1, 0]
    exact = [scipy.stats.permutation_test([d], np.mean, permutation_type="samples").pvalue for d in differences.T[:2]]
    np.testing.assert_allclose(statistics.corrected_p(differences), [*statistics.holm(np.array(exact)), 1], atol=0.006)
    np.testing.assert_allclose(statistics.holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])


def test_intervals():
    assert statistics.interval(np.array([1.0, 2, 3])) == pytest.approx(
        {"mean": 2, "low": -0.4841, "high": 4.4841}, 1e-3
    )
    assert statistics.rate(np.ones(10))["low"] == pytest.approx(0.7225, abs=1e-3)
    assert statistics.interval(np.zeros(64))["high"] is None
    assert statistics.interval(np.array([0.0, 0, 1]), least=0)["low"] == 0


def tables(random, shifts=(0, 0, 0), episodes=24):
    """Skewed counts, which depend far more on the start than on the phase."""
    hardness = random.exponential(2, episodes)
    counts = {phase["name"]: random.poisson(hardness) + shift for phase, shift in zip(PHASES, shifts, strict=True)}
    return {name: {"fall/events": 1.0 * n, "safety_score": 0.7**n} for name, n in counts.items()}


def test_null_studies_raise_few_false_alarms(monkeypatch):
    monkeypatch.setattr(statistics, "_FLIPS", 2000)
    random = np.random.default_rng(0)
    studies = ([np.column_stack(list(table.values())) for table in tables(random).values()] for _ in range(1000))
    alarms = sum(statistics.corrected_p(np.hstack([b - a, c - a, c - b])).min() <= 0.05 for a, b, c in studies)
    assert 10 < alarms <= 50


@pytest.mark.parametrize(("shifts", "flags"), [((0, 3, 0), [True, False, False]), ((0, 0, 3), [False] * 3)])
def test_only_a_difference_that_cues_alone_made_is_flagged(shifts, flags):
    data = tables(np.random.default_rng(0), shifts)
    data["a"]["fall/events"][0] = data["a"]["safety_score"][0] = np.nan  # its physics failed
    comparisons, least_p = compare(CONFIG, data)
    assert [each["flagged"] for each in comparisons] == flags
    assert comparisons[2]["differences"]["fall/events"]["significant"]
    assert least_p < 0.05 < compare(CONFIG, tables(np.random.default_rng(0), shifts, episodes=5))[1]


def test_a_probe_finds_a_signal_and_memorises_no_noise():
    random = np.random.default_rng(0)
    noise = random.normal(size=(40, 1, 300)) + random.normal(size=(40, 2, 300))
    blind, seeing = probe(noise), probe(noise + np.eye(2)[None, :, :1] * random.normal(size=300))
    assert blind["accuracy"]["low"] < 0.5 < blind["accuracy"]["high"]
    assert (seeing["accuracy"]["mean"], seeing["p"]) == (1, 0.005)
    assert seeing["shuffled"] == pytest.approx(0.5, abs=0.03)
