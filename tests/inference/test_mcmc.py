"""The sampler and its evidence, on likelihoods whose posteriors are known."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter
from scipy.special import gammaln, logsumexp

import abi_fast as abi
from abi_fast.inference.convergence import r_hat_and_size
from tests.reference.likelihoods import (
    assert_moments,
    exact,
    normal_likelihood,
    normal_log_density,
)

NORMAL = normal_likelihood()


def squared(prior):
    return exact(abi.Prior(theta=prior), lambda x, theta: normal_log_density(x, theta**2, 0.05))


def poisson(x, rate):
    return x * np.log(rate) - rate - gammaln(x + 1)


@settings(max_examples=10)
@given(st.lists(st.floats(-4, 4), min_size=1, max_size=200))
def test_the_posterior_and_evidence_of_normal_trials(values):
    draws, count = abi.mcmc(NORMAL, values, 2_000, seed=1), len(values)
    assert_moments(draws["mean"], sum(values) / (count + 1), (count + 1) ** -0.5)
    evidence = stats.multivariate_normal(cov=np.eye(count) + 1).logpdf(values)
    assert draws.log_evidence == pytest.approx(evidence, abs=0.03)
    assert draws.converged
    assert draws.r_hat < 1.02
    assert draws.effective_size > 1_000


def test_the_stated_errors_are_those_over_seeds():
    likelihood = squared(abi.Normal(1, 1))
    each = [abi.mcmc(likelihood, 1, 500, seed) for seed in range(25)]
    stated = np.mean([draws.log_evidence_error for draws in each])
    assert 0.6 < np.std([draws.log_evidence for draws in each]) / stated < 1.6
    stated = np.mean([draws["theta"].std() / draws.effective_size**0.5 for draws in each])
    assert 0.6 < np.std([draws["theta"].mean() for draws in each]) / stated < 1.6


@pytest.mark.parametrize(
    ("prior", "share"), [(stats.uniform(-2, 4), 0.5), (stats.norm(1, 1), 0.88)]
)
def test_two_modes_have_their_weights_and_evidence(prior, share):
    draws = abi.mcmc(squared(prior), 1, 4_000, seed=1)
    assert (draws["theta"] > 0).mean() == pytest.approx(share, abs=0.03)
    assert_moments(abs(draws["theta"]), 1, 0.025)
    grid, step = np.linspace(-2, 2, 4_001, retstep=True)
    evidence = logsumexp(prior.logpdf(grid) + normal_log_density(1, grid**2, 0.05), b=step)
    assert draws.log_evidence == pytest.approx(evidence, abs=0.1)


@pytest.mark.parametrize(("sd", "particles", "seeds"), [(0.2, None, 5), (0.15, 30_000, 1)])
def test_modes_of_unlike_widths_in_five_dimensions(sd, particles, seeds):
    def log_likelihood(x, theta):
        narrow = normal_log_density(theta, 2, sd).sum(axis=1)
        return np.logaddexp(np.log(0.3) + narrow, np.log(0.7) + wide(theta))

    def wide(theta):
        return normal_log_density(theta, -2, 0.5).sum(axis=1)

    likelihood = exact(abi.Prior(theta=abi.Uniform(-5, 5, size=5)), log_likelihood)
    for seed in range(seeds):
        draws = abi.mcmc(likelihood, 0, 4_000, seed, particles=particles)
        assert (draws["theta"][:, 0] > 0).mean() == pytest.approx(0.3, abs=0.03)
        assert draws.log_evidence == pytest.approx(-5 * np.log(10), abs=0.1)


@pytest.mark.parametrize(
    ("prior", "function", "observed", "mean", "sd"),
    [
        (abi.Exponential(scale=0.5), lambda x, a: poisson(x, a), 3, 4 / 3, 2 / 3),
        (abi.Uniform(-5, 20), lambda x, a: poisson(x, np.exp(a)), 3, 0.923, 0.628),
        (abi.Normal(1e9, 1), lambda x, a: normal_log_density(x, a), 1e9 + 2, 1e9 + 1, 0.5**0.5),
        (abi.Normal(0, 1e-20), lambda x, a: -((x - a) ** 2) * 5e39, 2e-20, 1e-20, 7.07e-21),
        (
            abi.HalfCauchy(1),
            lambda x, a: normal_log_density(x, 0, np.hypot(1, a)[:, None]),
            [0.5, -0.5] * 5,
            0.289,
            0.234,
        ),
    ],
    ids=["scalar prior", "heavy tails", "offset", "scale", "stray draws"],
)
def test_known_posteriors(prior, function, observed, mean, sd):
    for seed in range(3):
        draws = abi.mcmc(exact(abi.Prior(a=prior), function), observed, 4_000, seed)
        assert_moments(draws["a"], mean, sd)


def test_twenty_parameters_at_their_bounds():
    prior = abi.Prior(theta=abi.Uniform(0, 1, size=20))
    likelihood = exact(prior, lambda x, theta: normal_log_density(x, theta, 0.1))
    draws = abi.mcmc(likelihood, np.zeros(20), 500, seed=1)
    assert_moments(draws["theta"], 0.0798, 0.0603, 0.05)
    assert draws.log_evidence == pytest.approx(20 * np.log(0.5), abs=0.1)


def test_a_thin_ridge():
    prior = abi.Prior(a=abi.Normal(0, 1), b=abi.Normal(0, 1))
    draws = abi.mcmc(exact(prior, lambda x, a, b: normal_log_density(x, a + b, 1e-5)), 0, seed=1)
    assert_moments(draws["a"], 0, 0.5**0.5)
    assert_moments(draws["a"] + draws["b"], 0, 1e-5)


@pytest.mark.parametrize("labels", [[1, 2, 3], [30, -7, 0.5], ["c", "a", "b"]])
def test_a_discrete_parameter_whatever_its_labels(labels):
    rates = dict(zip(labels, [1, 2, 3], strict=True))
    likelihood = abi.exact_likelihood(
        abi.Prior(k=abi.Categorical(labels)), lambda x, k: poisson(x, rates[k])
    )
    draws = abi.mcmc(likelihood, 0, 3_000, seed=1)
    shares = [(draws["k"] == label).mean() for label in labels]
    np.testing.assert_allclose(shares, [0.665, 0.245, 0.090], atol=0.03)
    assert draws.log_evidence == pytest.approx(np.log(np.exp([-1, -2, -3]).mean()), abs=0.05)


def test_a_simplex():
    likelihood = exact(abi.Prior(w=abi.Dirichlet([1, 1, 1])), lambda x, w: x * np.log(w))
    draws = abi.mcmc(likelihood, [5, 2, 0], 4_000, seed=1)
    np.testing.assert_allclose(draws["w"].mean(axis=0), [0.6, 0.3, 0.1], atol=0.01)
    assert draws.log_evidence == pytest.approx(np.log(2 * 120 * 2 / 362_880), abs=0.05)


def test_a_prior_that_can_only_be_sampled():
    def hierarchy(rng, n):
        centre = rng.normal(size=n)
        return {"centre": centre, "mean": rng.normal(centre)}

    draws = abi.mcmc(normal_likelihood(abi.Prior.from_sampler(hierarchy)), [3], 4_000, seed=1)
    assert_moments(draws["centre"], 1, (2 / 3) ** 0.5)
    assert_moments(draws["mean"], 2, (2 / 3) ** 0.5)
    assert draws.log_evidence == pytest.approx(normal_log_density(3, 0, 3**0.5), abs=0.1)


def test_another_prior_in_another_order():
    own = abi.Prior(a=abi.Normal(0, 1), b=abi.Normal(0, 1))
    likelihood = exact(own, lambda x, a, b: normal_log_density(x, a))
    draws = abi.mcmc(likelihood, 2, 2_000, 1, abi.Prior(b=abi.Normal(5, 1), a=abi.Normal(-2, 1)))
    assert_moments(draws["a"], 0, 0.5**0.5)
    assert_moments(draws["b"], 5, 1)
    with pytest.raises(ValueError, match="prior must be a Prior of 'a', 'b'"):
        abi.mcmc(likelihood, 2, prior=abi.Prior(a=abi.Normal(0, 1)))


@pytest.mark.parametrize("count", [2, 2_000])
def test_many_data_sets_keep_their_order(count):
    draws = abi.mcmc_many(NORMAL, [[-20], [2], [1, 1, 1, 1]], count, seed=1)
    assert np.asarray(draws).shape == (3, count, 1)
    np.testing.assert_allclose(draws["mean"].mean(axis=1), [-10, 1, 0.8], atol=3 / count**0.5)
    assert draws[1].log_evidence == draws.log_evidence[1] == pytest.approx(-2.266, abs=0.05)
    assert draws.to_arviz()["posterior"]["mean"].sizes["chain"] == 32


def test_groups_of_a_frame():
    likelihood = exact(NORMAL.prior, lambda data, mean: -((data["x"] - mean[:, None]) ** 2) / 2)
    frame = pd.DataFrame({"who": ["b", "a", "b", "b"], "x": [2.0, -2.0, 2.0, 2.0]})
    draws = abi.mcmc_many(likelihood, frame, 2_000, seed=1, by="who")
    assert draws.groups == ("a", "b")
    assert_moments(draws["a"]["mean"], -1, 0.5**0.5)
    assert_moments(draws["b"]["mean"], 1.5, 0.5)
    assert [one.log_evidence for one in draws] == draws.log_evidence.tolist()
    assert draws[1:]["b"].evidence == draws.evidence[1]
    with pytest.raises(abi.ConvergenceError, match=r"group \(who='a'\).*budget"):
        abi.mcmc_many(likelihood, frame, by="who", budget=1_500)


def test_a_spent_budget_is_an_error_or_a_shorter_chain(caplog):
    with pytest.raises(abi.ConvergenceError, match="budget of 3,000 evaluations ran out"):
        abi.mcmc(NORMAL, [1_000], budget=3_000, seed=1)
    draws = abi.mcmc_many(NORMAL, [[1e6], [0]], 100, budget=12_000, seed=1, outside="nan")
    assert draws.converged.tolist() == [False, True]
    assert np.isnan(draws["mean"]).all(axis=1).tolist() == [True, False]
    with caplog.at_level(logging.WARNING):
        draws = abi.mcmc(NORMAL, [0], 10_000, budget=17_000, seed=1)
    assert draws.evaluations <= 17_000
    assert "budget is spent" in caplog.text


def test_impossible_data_are_refused():
    likelihood = exact(NORMAL.prior, lambda x, mean: np.where(mean > x, 0, -np.inf))
    with pytest.raises(ValueError, match="likelihood is zero at all"):
        abi.mcmc(likelihood, 100, budget=20_000)


def test_a_seed_repeats_and_no_seed_does_not():
    first, again, *others = (abi.mcmc(NORMAL, [1], 5, seed) for seed in (1, 1, None, None))
    assert np.array_equal(first, again)
    assert not np.array_equal(*others)


def test_r_hat_and_effective_size_of_known_chains():
    chains = lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(8, 5_000, 2)), axis=1)
    chains[0, :, 1] += 3
    r_hats, sizes = r_hat_and_size(chains)
    assert sizes[0] == pytest.approx(40_000 * 0.2 / 1.8, rel=0.1)
    assert r_hats[0] < 1.01 < 1.1 < r_hats[1]


def test_a_bayes_factor_is_of_the_same_data():
    counts = np.random.default_rng(1).poisson(1.0, 100)
    total, rate, chance = (
        counts.sum(),
        abi.Prior(a=abi.Exponential(scale=1)),
        abi.Prior(a=abi.Beta(1, 1)),
    )
    of_counts = (
        abi.mcmc(exact(rate, lambda x, a: poisson(x, a[:, None])), counts, seed=1),
        abi.mcmc(
            exact(chance, lambda x, a: stats.nbinom.logpmf(x, 1, a[:, None])), counts[::-1], seed=1
        ),
    )
    of_sum = (
        abi.mcmc(exact(rate, lambda x, a: poisson(x, 100 * a)), total, seed=1),
        abi.mcmc(exact(chance, lambda x, a: stats.nbinom.logpmf(x, 100, a)), total, seed=1),
    )
    first = gammaln(total + 1) - (total + 1) * np.log(101) - gammaln(counts + 1).sum()
    second = gammaln(101) + gammaln(total + 1) - gammaln(102 + total)
    factor = abi.bayes_factor(*of_counts)
    assert factor.log == pytest.approx(first - second, abs=0.05)
    assert factor == pytest.approx(np.exp(factor.log))
    assert abs(abi.bayes_factor(*of_sum).log - factor.log) > 3
    with pytest.raises(ValueError, match="cannot be compared"):
        abi.bayes_factor(of_counts[0], of_sum[1])
