import jax.numpy as jnp
import numpy as np
import pytest

from agents.networks import normaliser
from arena import Mirror

SAMPLES = np.random.default_rng(0).normal([1, -2, 3], [1, 2, 3], (600, 3)).astype(np.float32)
ALL = jnp.ones(300, bool)


def blank():
    return normaliser.create(jnp.zeros(3), jnp.ones(3))


def test_only_valid_samples_count():
    valid = np.arange(600) % 3 > 0
    statistics = normaliser.update(blank(), jnp.array(SAMPLES), jnp.zeros(600, bool))
    for part in (slice(300), slice(300, None)):
        statistics = normaliser.update(statistics, jnp.array(SAMPLES[part]), jnp.array(valid[part]))
    np.testing.assert_allclose(statistics.mean, SAMPLES[valid].mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(statistics.std, SAMPLES[valid].std(axis=0), rtol=1e-4)


def test_with_a_mirror_it_sees_each_sample_and_its_image():
    mirror, statistics = Mirror((1, 0, 2), (1.0, 1.0, -1.0)), blank()
    for part in (SAMPLES[:300], SAMPLES[300:]):
        statistics = normaliser.update(statistics, jnp.array(part), ALL, mirror=mirror)
    both = np.concatenate([SAMPLES, mirror(jnp.array(SAMPLES))])
    np.testing.assert_allclose(statistics.mean, both.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(statistics.std, both.std(axis=0), rtol=1e-4)


def test_the_count_passes_32_bits():
    statistics = normaliser.create(jnp.array([1.0, -2, 3]), jnp.array([1.0, 2, 3]), count=2**32 - 100)
    statistics = normaliser.update(statistics, jnp.array(SAMPLES[:300]), ALL)
    assert float(statistics.count) == pytest.approx(2**32 + 200, abs=512)
    np.testing.assert_allclose(statistics.std, [1, 2, 3], rtol=1e-4)
