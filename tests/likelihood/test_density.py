"""The native kernel estimates, against the densities that their samples came from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from abi_fast.backends import cpu_backend
from abi_fast.likelihood.density import Points


def estimate(sample, points, backend=None):
    points, sample = (np.reshape(one, (len(one), -1)).astype(float) for one in (points, sample))
    return Points(points, backend or cpu_backend()).log_density(sample)


@pytest.mark.parametrize(
    "distribution",
    [stats.norm(1e9), stats.norm(0, 1e-20), stats.expon(), stats.uniform(), stats.lognorm(1.5)],
    ids=["offset", "scale", "edge", "two edges", "skewed"],
)
def test_the_error_is_small_from_one_tail_to_the_other(distribution, backend):
    points = distribution.ppf([0.003, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.997])
    samples = distribution.rvs((20, 10_000), random_state=1)
    errors = [estimate(one, points, backend) - distribution.logpdf(points) for one in samples]
    assert abs(np.mean(errors, axis=0)).max() < 0.15
    assert np.std(errors, axis=0)[2:-2].max() < 0.07


def test_one_stray_draw_changes_nothing():
    sample = np.append(np.random.default_rng(1).lognormal(size=100_000), -0.01)
    assert estimate(sample, [1.0]) == pytest.approx(-0.919, abs=0.03)


def test_there_is_no_floor_beyond_the_sample():
    beyond = estimate(np.random.default_rng(1).exponential(size=10_000), [-0.01, -1, 15, 30, 60])
    assert beyond[1] < beyond[0] < -10
    assert beyond[4] < beyond[3] < beyond[2] < -8


def test_a_narrow_peak_beside_a_wide_one():
    rng, points = np.random.default_rng(1), np.array([0, 0.01, 40, 50, 65])
    sample = np.concatenate([rng.normal(0, 0.01, 10_000), rng.normal(50, 10, 10_000)])
    exact = np.log(stats.norm.pdf(points, 0, 0.01) / 2 + stats.norm.pdf(points, 50, 10) / 2)
    np.testing.assert_allclose(estimate(sample, points), exact, atol=0.15)


def test_dependent_columns_with_skewed_margins(backend):
    normal = stats.multivariate_normal(cov=[[1, 0.9], [0.9, 1]])
    sample, points = (normal.rvs(count, random_state=count) for count in (10_000, 200))
    exact = normal.logpdf(points) - points.sum(axis=1)
    errors = estimate(np.exp(sample), np.exp(points), backend) - exact
    assert abs(errors.mean()) < 0.03
    assert np.median(abs(errors)) < 0.08


@given(st.integers(200, 5_000), st.floats(0.7, 5), st.integers(0, 100))
def test_it_integrates_to_about_one(count, shape, seed):
    sample = np.random.default_rng(seed).gamma(shape, size=count)
    grid = np.concatenate([-np.geomspace(5, 1e-7, 500), np.geomspace(1e-7, 60, 3_000)])
    assert np.trapezoid(np.exp(estimate(sample, grid)), grid) == pytest.approx(1, abs=0.08)


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=40), st.floats(-1e6, 1e6))
def test_no_sample_gives_nan(sample, point):
    assert (estimate(sample, [point, sample[0]]) < np.inf).all()
