import numpy as np
import pytest
from scipy import stats

import abi_fast as abi
from tests.reference.frequencies import assert_frequencies, assert_standard_normal


@pytest.mark.parametrize(
    ("flips", "p"),
    [
        (1, 0.3),
        (10, 0.7),
        (10, 1e-4),
        (64, 0.5),
        (65, 0.15),
        (65, 0.16),
        (1000, 0.0099),
        (1000, 0.01),
        (1000, 0.9),
        (10**6, 3e-6),
        (10**6, 0.4),
    ],
)
def test_the_coin_is_binomial(backend, flips, p):
    heads = abi.models.beta_binomial(flips).simulate(500_000, seed=1, given={"p": p}).data
    counts = np.bincount(heads.astype(int), minlength=flips + 1)
    assert_frequencies(counts, stats.binom.pmf(np.arange(flips + 1), flips, p))


@pytest.mark.parametrize("flips", [10, 200])
def test_the_coin_under_a_beta_prior_is_beta_binomial(backend, flips):
    model = abi.models.beta_binomial(flips, prior=abi.Prior(p=abi.Beta(0.5, 2)))
    counts = np.bincount(model.simulate(300_000, seed=2).data.astype(int), minlength=flips + 1)
    assert_frequencies(counts, stats.betabinom.pmf(np.arange(flips + 1), flips, 0.5, 2))


@pytest.mark.parametrize("flips", [10, 1000])
def test_a_certain_coin(backend, flips):
    table = abi.models.beta_binomial(flips).simulate(200, given={"p": np.arange(200) % 2})
    np.testing.assert_array_equal(table.data, flips * table.parameters[:, 0])


def test_rounding_sends_no_rare_count_to_the_far_end():
    p = np.random.default_rng(0).uniform(0, 1e-3, 2**20)
    run = abi.models.beta_binomial(64).simulator.run
    assert max(run({"p": p}, key, 0).max() for key in range(20)) < 8


def test_two_moons_has_a_normal_radius_and_a_uniform_angle(backend):
    table = abi.models.two_moons().simulate(500_000, seed=3)
    first, second = table.parameters.T
    across = table.data[:, 0] - 0.25 + abs(first + second) / np.sqrt(2)
    along = table.data[:, 1] - (second - first) / np.sqrt(2)
    radius, angle = (np.hypot(across, along) - 0.1) / 0.01, np.arctan2(along, across) / np.pi + 0.5
    assert_standard_normal(radius)
    cube = np.column_stack([stats.norm.cdf(radius), angle, (table.parameters + 1) / 2])
    assert_frequencies(np.histogramdd(cube, 6, [(0, 1)] * 4)[0], np.full(6**4, 6.0**-4))


def test_slcp_whitens_to_independent_normals(backend):
    table = abi.models.slcp().simulate(100_000, seed=4)
    theta = table.parameters
    scales = theta[:, 2:4] ** 2
    covariance = scales[:, :, None] * scales[:, None, :] + 1e-6 * np.eye(2)
    covariance[:, [0, 1], [1, 0]] *= np.tanh(theta[:, 4:])
    centred = table.data.reshape(-1, 4, 2) - theta[:, None, :2]
    white = np.linalg.solve(np.linalg.cholesky(covariance), centred.mT).reshape(-1, 8)
    assert_standard_normal(white)
    np.testing.assert_allclose(np.cov(white.T), np.eye(8), atol=0.02)


@pytest.mark.parametrize(("a", "b", "g", "k"), [(0, 1, 0, 0), (3, 1, 2, 0.5), (-1, 5, -4, 9)])
def test_g_and_k_follows_its_quantile_function(backend, a, b, g, k):
    given = {"a": a, "b": b, "g": g, "k": k}
    values = abi.models.g_and_k(1000).simulate(1000, seed=5, given=given).data
    z = np.linspace(-7, 7, 141)
    edges = a + b * (1 + 0.8 * np.tanh(g * z / 2)) * (1 + z**2) ** k * z
    assert_frequencies(np.histogram(values, edges)[0], np.diff(stats.norm.cdf(z)))


def test_the_one_word_normal_is_the_quantile_of_its_word(backend):
    count = 2**20
    inputs = {name: np.full(count, float(name == "b")) for name in "abgk"}
    values = abi.models.g_and_k().simulator.run(inputs, 6, 0)
    words = backend.random_words(6, count, 1)[:, 0].astype(np.int64)
    sizes = stats.halfnorm.ppf((words % 2**31 + 0.5) / 2**31)
    np.testing.assert_allclose(values, np.where(words < 2**31, sizes, -sizes), rtol=1e-6)


def test_a_g_and_k_value_past_float32_fails(backend):
    given = {"a": 0, "b": 1e-3, "g": 0, "k": 100}
    values = abi.models.g_and_k(None).simulate(10_000, seed=7, given=given).data
    assert np.isnan(values).mean() == pytest.approx(2 * stats.norm.sf(np.expm1(0.87) ** 0.5), 0.1)
