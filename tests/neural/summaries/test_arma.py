"""The ARMA fits against dense covariance matrices."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from abi_fast.neural.summaries import arma


def dense_fit(values, memory, first, second, skipped):
    moved = (values - memory * np.r_[0, values[:-1]])[skipped:]
    covariances = np.zeros(len(moved) + 3)
    covariances[:3] = 1.00001 + first**2 + second**2, first + first * second, second
    covariance = toeplitz(covariances[: len(moved)])
    weights = np.linalg.solve(covariance, np.ones(len(moved)))
    level = weights @ moved / weights.sum()
    log_variance = np.log((moved - level) @ np.linalg.solve(covariance, moved - level) / len(moved))
    return len(moved) * log_variance + np.linalg.slogdet(covariance)[1], level, log_variance


@pytest.mark.parametrize("family", arma.FAMILIES, ids=lambda family: family.name)
def test_the_likelihood_is_that_of_the_covariance_matrix(backend, family):
    rng = np.random.default_rng(1)
    values, lengths = rng.standard_normal((60, 16), np.float32), rng.integers(4, 61, 16)
    coefficients = np.array(family.coefficients(*rng.uniform(-1, 1, (2, 3, 16))), np.float32)
    fits = arma.fits_at(coefficients, values, lengths.astype(np.float32), family.poles)
    for candidate, series in np.ndindex(3, 16):
        own = coefficients[:, candidate, series].astype(float)
        expected = dense_fit(values[: lengths[series], series], *own, family.poles)
        assert fits[:, candidate, series] == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "zeros", "poles", "expected"),
    [(0, [-0.5], [-0.9], [0.9, -0.5]), (1, [-1.2, 0.5], [], [-1.2, 0.5]), (1, [-1], [], [-1, 0])],
)
def test_a_long_series_gives_its_coefficients(family, zeros, poles, expected):
    noise = np.random.default_rng(1).normal(0, 2, (3, 10_000))
    values = lfilter([1, *zeros], [1, *poles], noise)
    fit = arma.fit(arma.FAMILIES[family], values, np.full(3, 10_000), 10_000)
    np.testing.assert_allclose(fit.coefficients.T, [expected] * 3, atol=0.04)
    np.testing.assert_allclose(fit.log_variance, np.log(4), atol=0.06)
