import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import abi_fast as abi
from tests.reference.philox import philox

INF = math.inf
PAIRS = [
    (abi.Uniform(-2, 5), stats.uniform(-2, 7)),
    (abi.LogUniform(1e-60, 1e50), stats.loguniform(1e-60, 1e50)),
    (abi.Normal(1e9, 1), stats.norm(1e9, 1)),
    (abi.Normal(0, 1e-50), stats.norm(0, 1e-50)),
    (abi.HalfNormal(3), stats.halfnorm(scale=3)),
    (abi.LogNormal(200, 1e-6), stats.lognorm(1e-6, scale=math.exp(200))),
    (abi.LogNormal(-1, 2), stats.lognorm(2, scale=math.exp(-1))),
    (abi.StudentT(0.7, 1, 2), stats.t(0.7, 1, 2)),
    (abi.StudentT(5), stats.t(5)),
    (abi.HalfCauchy(2), stats.halfcauchy(scale=2)),
    (abi.Exponential(scale=0.5), stats.expon(scale=0.5)),
    *[(abi.Beta(a, b), stats.beta(a, b)) for a, b in [(1, 1), (8, 4), (0.3, 1), (1e6, 2e6)]],
    *[(abi.Gamma(shape=a, scale=2), stats.gamma(a, scale=2)) for a in [0.05, 0.9, 1, 7.5, 1e7]],
    *[
        (abi.TruncatedNormal(1, 2, low=1 + 2 * a, high=1 + 2 * b), stats.truncnorm(a, b, 1, 2))
        for a, b in [(-1, 3), (0, INF), (-0.5, 1.4), (-1.5, 0.1), (30, INF), (-INF, -4), (2, 2.1)]
    ],
    (stats.weibull_min(1.5, scale=3), stats.weibull_min(1.5, scale=3)),
]
each_pair = pytest.mark.parametrize(("ours", "exact"), PAIRS, ids=lambda one: repr(one)[:50])


@each_pair
def test_draws_follow_the_exact_distribution(backend, ours, exact):
    prior = abi.Prior(x=ours)
    draws = prior.sample(40_000, seed=1)[:, 0]
    assert stats.kstest(draws, exact.cdf).pvalue > 1e-4
    assert prior.supports[0].low < draws.min()
    assert draws.max() < prior.supports[0].high


@each_pair
def test_density_and_support_are_scipys(ours, exact):
    prior = abi.Prior(x=ours)
    points = exact.ppf([0.001, 0.3, 0.5, 0.999])
    np.testing.assert_allclose(prior.log_prob(points), exact.logpdf(points), atol=1e-6)
    np.testing.assert_allclose([prior.supports[0].low, prior.supports[0].high], exact.support())
    outside = [exact.support()[0] - 1, 2 * abs(exact.support()[1]) + 1]
    assert (prior.log_prob(outside) == -INF).all()


@each_pair
def test_strict_json_gives_the_same_prior(ours, exact):
    prior = abi.Prior(x=ours)
    restored = abi.Prior.from_json(json.loads(json.dumps(prior.to_json(), allow_nan=False)))
    assert restored == prior
    assert np.array_equal(restored.sample(9, seed=1), prior.sample(9, seed=1))


def test_tiny_shapes_keep_their_mass_far_below_float32():
    prior = abi.Prior(g=abi.Gamma(shape=0.001, scale=1), b=abi.Beta(0.01, 0.01))
    gamma, beta = prior.sample(200_000, seed=2).T
    for cut in 1e-300, 1e-100, 1e-10, 0.5:
        assert np.mean(gamma < cut) == pytest.approx(special.gammainc(0.001, cut), abs=0.004)
        assert np.mean(beta < cut) == pytest.approx(special.betainc(0.01, 0.01, cut), abs=0.004)
    assert gamma.min() > 0
    assert 0 < beta.min() < beta.max() < 1
    assert np.isfinite(prior.log_prob({"g": gamma, "b": beta})).all()


def test_columns_are_independent():
    prior = abi.Prior(**{f"x{index}": ours for index, (ours, _) in enumerate(PAIRS)})
    ranks = stats.rankdata(prior.sample(20_000, seed=3), axis=0) - 10_000
    correlations = np.corrcoef(np.hstack([ranks, np.abs(ranks)]).T)
    assert np.abs(np.triu(correlations, 1)).max() < 5 / math.sqrt(20_000)


def test_flat_priors_take_one_word_each_of_one_block(backend):
    prior = abi.Prior(u=abi.Uniform(0, 1, size=3), p=abi.Beta(1, 1))
    words = np.ravel(philox([0, 0, 5, 0], 77))
    expected = (words.astype(np.int64) + 2**31) % 2**32 + 0.5
    assert np.array_equal(prior.draw(77, 5, 6)[0] * 2**32, expected)


def test_multivariate_normal(backend):
    mean, cov = [1e9, -2, 0], np.array([[4, 1, -0.5], [1, 1, 0], [-0.5, 0, 0.5]])
    prior = abi.Prior(u=abi.Uniform(0, 1), z=stats.multivariate_normal(mean, cov))
    table = prior.sample(1_000_000, seed=1)
    np.testing.assert_allclose(table[:, 1:].mean(0) - mean, 0, atol=0.02)
    np.testing.assert_allclose(np.cov(table[:, 1:].T), cov, atol=0.025)
    exact = stats.multivariate_normal(mean, cov).logpdf(table[:5, 1:])
    np.testing.assert_allclose(prior.log_prob(table[:5]), exact)


def test_dirichlet(backend):
    alpha = [0.2, 3, 1]
    prior = abi.Prior(s=abi.Dirichlet(alpha), t=abi.Dirichlet([0.001, 0.001]))
    table = prior.sample(40_000, seed=1)
    assert prior.contains(table).all()
    for column, a in zip(table.T, alpha, strict=False):
        assert stats.kstest(column, stats.beta(a, sum(alpha) - a).cdf).pvalue > 1e-4
    assert table[:, 3].mean() == pytest.approx(0.5, abs=0.01)
    density = abi.Prior(s=abi.Dirichlet(alpha)).log_prob([[0.1, 0.6, 0.3], [0.1, 0.6, 0.4]])
    assert density == pytest.approx([stats.dirichlet(alpha).logpdf([0.1, 0.6, 0.3]), -INF])


def test_categorical(backend):
    shares = [0, 0.5, 0.2, 0, 0.3, 0]
    prior = abi.Prior(k=abi.Categorical([9, 4, -1, 2, 0.5, 7], shares))
    draws = prior.sample(100_000, seed=1)[:, 0]
    values, counts = np.unique(draws, return_counts=True)
    assert values.tolist() == [-1, 0.5, 4]
    np.testing.assert_allclose(counts / 100_000, [0.2, 0.3, 0.5], atol=0.006)
    np.testing.assert_allclose(np.exp(prior.log_prob([4, 0.5, 9, 3])), [0.5, 0.3, 0, 0])


def test_discrete_scipy_distributions_give_whole_inputs():
    prior = abi.Prior(n=stats.poisson(3), k=stats.randint(1, 4))
    inputs = prior.as_inputs(prior.sample(20_000, seed=1))
    assert inputs["n"].dtype == inputs["k"].dtype == np.int64
    assert inputs["n"].var() == pytest.approx(3, abs=0.1)
    assert prior.supports[1].values == (1, 2, 3)
    assert prior.log_prob([[0, 2], [0.5, 2]]) == pytest.approx([-3 - math.log(3), -INF])


def test_array_arguments_broadcast():
    prior = abi.Prior(w=abi.Uniform([0, 10], [1, 12], size=(3, 2)), v=stats.norm([0, 50], 1))
    means = prior.sample(20_000, seed=1).mean(0)
    np.testing.assert_allclose(means, [0.5, 11] * 3 + [0, 50], atol=0.03)


@given(st.floats(-40, 40), st.floats(1e-6, 50))
def test_any_truncation_is_drawn_exactly(low, width):
    draws = abi.Prior(x=abi.TruncatedNormal(0, 1, low, low + width)).sample(2_000, seed=4)[:, 0]
    assert stats.kstest(draws, stats.truncnorm(low, low + width).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: abi.Uniform(1, 1), "low must be below high"),
        (lambda: abi.Uniform(0, INF), "high must be a finite"),
        (lambda: abi.Normal(0, 0), "sd must be a positive"),
        (lambda: abi.Normal(math.nan, 1), "mean must be"),
        (lambda: abi.Normal("0", 1), "mean must be"),
        (lambda: abi.Normal([0, 1], 1, size=3), "do not fit"),
        (lambda: abi.Normal(0, 1, size=10**9), "at most"),
        (lambda: abi.LogUniform(0, 1), "low must be a positive"),
        (lambda: abi.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: abi.MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: abi.Dirichlet([1]), "two numbers"),
        (lambda: abi.Categorical([1, 1]), "distinct"),
        (lambda: abi.Categorical([1, "a"]), "all strings"),
        (lambda: abi.Categorical([1, 2], [0.5, 0.6]), "sum to 1"),
        (lambda: abi.Prior(x=stats.norm(0, -1)), "'x' has invalid"),
        (lambda: abi.Prior(x=stats.norm), "'x' must be a distribution"),
        (lambda: abi.Prior(x=(0, 1)), "'x' must be a distribution"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
