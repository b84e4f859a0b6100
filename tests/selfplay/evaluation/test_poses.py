import functools

import numpy as np
import pytest

from selfplay.evaluation.poses import nearest_distance, warped_distance


def test_warping_matches_the_plain_recursion():
    one, other = np.split(np.random.default_rng(0).normal(size=(17, 4, 3)), [7])

    @functools.cache
    def least(i, j):
        if min(i, j) < 0:
            return 0 if i == j else np.inf
        cost = np.linalg.norm(one[i] - other[j], axis=1).mean()
        return cost + min(least(i - 1, j), least(i, j - 1), least(i - 1, j - 1) + cost)

    assert warped_distance(one, other) == pytest.approx(least(6, 9) / 17)


def test_a_slower_performance_is_no_error_and_a_shifted_one_is():
    poses = np.random.default_rng(0).normal(size=(9, 4, 3))
    assert warped_distance(poses, np.repeat(poses, 2, axis=0)) == pytest.approx(0)
    assert warped_distance(poses, poses + np.array([0, 0.03, 0.04])) == pytest.approx(0.05)


def test_any_stretch_of_a_loop_is_no_error_unless_it_is_frozen_or_backward():
    loop, before = np.random.default_rng(0).normal(size=(9, 4, 3)), np.roll(np.arange(9), 1)
    assert nearest_distance(loop[[6, 6, 8, 0, 2]] + np.array([0, 0.03, 0.04]), loop, before) == pytest.approx(0.05)
    assert nearest_distance(loop[[3] * 9], loop, before) > 0.5
    assert nearest_distance(loop[::-1], loop, before) > 0.5
