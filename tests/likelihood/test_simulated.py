"""The KDE and synthetic likelihoods."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import abi_fast as abi
from abi_fast.likelihood.synthetic import normal_log_density as shrunken_log_density
from tests.reference.diffusion import wiener_log_density
from tests.reference.likelihoods import (
    STANDARD,
    assert_moments,
    coin_model,
    failing_model,
    normal_log_density,
    normal_model,
)

both = pytest.mark.parametrize("make", [abi.kde_likelihood, abi.synthetic_likelihood])


@both
def test_normal_trials(make):
    draws = abi.mcmc(make(normal_model(trials=9), 1_000), np.ones(4), 400, seed=1)
    assert_moments(draws["mean"], 0.8, 0.2**0.5, 0.2)
    evidence = stats.multivariate_normal(cov=np.eye(4) + 1).logpdf(np.ones(4))
    assert draws.log_evidence == pytest.approx(evidence, abs=0.1)


@both
def test_failed_runs_carry_information(make):
    values = make(failing_model(), 20_000).log_prob([[0.1], [0.8]], 0.0, seed=1)
    np.testing.assert_allclose(values, np.log([0.9, 0.2]) + normal_log_density(0, 0), atol=0.08)


def test_a_noisy_estimate_gives_the_posterior_of_its_mean():
    draws = abi.mcmc(abi.kde_likelihood(coin_model(), 50), 7, 500, seed=1)
    assert_moments(draws["p"], 2 / 3, 0.1307, 0.2)
    assert draws.log_evidence == pytest.approx(-np.log(11), abs=0.1)


@pytest.mark.parametrize("rate", [0.5, 30, 1e5])
def test_counts_have_probabilities(rate):
    model = abi.Model(
        abi.Prior(rate=abi.LogUniform(0.1, 1e6)), abi.batched(lambda rng, rate: rng.poisson(rate))
    )
    likelihood = abi.kde_likelihood(model, 50_000)
    for count in stats.poisson(rate).ppf([0.05, 0.5, 0.95]):
        exact = stats.poisson.logpmf(count, rate)
        assert likelihood.log_prob([rate], count, seed=1) == pytest.approx(exact, abs=0.1)


def test_a_choice_with_its_response_time():
    model, truth = abi.models.ddm(300), [1.0, 1.5, 0.5, 0.3]
    data = model.simulate(1, 1, dict(zip(model.prior.names, truth, strict=True))).data[0]
    estimate = abi.kde_likelihood(model, 100_000).log_prob(truth, data, seed=1)
    assert estimate == pytest.approx(wiener_log_density(*data.T, *truth).sum(), abs=1.5)


def test_a_deadline_has_a_probability():
    timed = abi.batched(lambda rng, scale: np.minimum(rng.exponential(scale), 1))
    likelihood = abi.kde_likelihood(abi.Model(abi.Prior(scale=abi.Uniform(0.5, 2)), timed), 50_000)
    assert likelihood.log_prob([1], 1.0, seed=1) == pytest.approx(np.log(0.368), abs=0.03)
    assert likelihood.log_prob([1], 0.5, seed=1) == pytest.approx(-0.5, abs=0.05)


def test_each_condition_has_its_own_simulations():
    shifted = abi.batched(lambda rng, mean, dose: rng.normal(mean * dose))
    model = abi.Model(STANDARD, shifted, trials=2, covariates={"dose": [0, 3]}, outputs=["x"])
    value = abi.kde_likelihood(model).log_prob([1], {"dose": [3, 0], "x": [2.5, 1]}, seed=1)
    assert value == pytest.approx(normal_log_density(np.array([-0.5, 1]), 0).sum(), abs=0.1)


@both
def test_a_constant_column(make):
    seven = abi.batched(lambda rng, mean: (rng.normal(mean), np.full(len(mean), 7.0)))
    likelihood = make(abi.Model(STANDARD, seven), 5_000)
    assert likelihood.log_prob([0], [0, 7], seed=1) == pytest.approx(-0.919, abs=0.06)
    with pytest.raises(abi.OutOfRangeError, match="is 8"):
        abi.mcmc(likelihood, [0, 8], seed=1, budget=2_000)


@both
def test_far_off_data_are_refused(make):
    with pytest.raises(abi.OutOfRangeError, match="is 500, far beyond"):
        abi.mcmc(
            make(
                abi.Model(abi.Prior(mean=abi.Uniform(-1, 1)), lambda rng, mean: rng.normal(mean)),
                30,
            ),
            500,
            seed=1,
            budget=2_000,
        )


def test_evidences_of_other_summaries_are_not_compared():
    model, observed = normal_model(trials=5), np.linspace(-1, 1, 5)
    of_mean, of_data = (
        abi.mcmc(abi.synthetic_likelihood(model, 100, summary), observed, 50, seed=1)
        for summary in (abi.Moments(1), None)
    )
    assert of_mean.log_evidence == pytest.approx(normal_log_density(0, 0, 1.2**0.5), abs=0.1)
    with pytest.raises(ValueError, match="summaries"):
        abi.bayes_factor(of_mean, of_data)


def test_shrinkage_vanishes_in_a_long_sample_and_rescues_a_short_one():
    rng = np.random.default_rng(1)
    normal = stats.multivariate_normal([5, -5], [[1, 95], [95, 1e4]])
    sample, observed = normal.rvs(50_000, rng), normal.rvs(3, rng)
    exact = normal.logpdf(observed).sum()
    assert shrunken_log_density(observed, sample) == pytest.approx(exact, abs=0.1)
    wide = shrunken_log_density(np.zeros((1, 60)), rng.normal(size=(40, 60)))
    assert wide == pytest.approx(60 * normal_log_density(0, 0), abs=3)


@both
def test_no_result_depends_on_the_executor(make):
    model, rows, observed = normal_model(trials=3), [[0.0], [1.0], [2.0]], [0.1, 0.5, 2.0]
    expected = make(model, 5_000).log_prob(rows, observed, seed=1)
    with ThreadPoolExecutor(2) as executor:
        placed = make(model, 5_000, executor=executor)
        assert np.array_equal(placed.log_prob(rows, observed, seed=1), expected)
        assert placed.log_prob(rows[1], observed, seed=1) == expected[1]


def test_workers_are_other_processes():
    model = abi.Model(STANDARD, abi.batched(lambda rng, mean: rng.normal(mean + os.getpid(), 1e-3)))
    likelihood = abi.synthetic_likelihood(model)
    assert (likelihood.log_prob([[0], [0]], os.getpid(), seed=1) > 0).all()
    assert (likelihood.log_prob([[0], [0]], os.getpid(), seed=1, workers=1) < -1e4).all()


def test_a_simulators_exception_reaches_the_user():
    @abi.batched
    def fragile(rng, mean):
        if (mean == 5).any():
            raise KeyError("five")
        return rng.normal(mean)

    with pytest.raises(abi.SimulationError, match=r"mean=\[5.*five"):
        abi.kde_likelihood(abi.Model(STANDARD, fragile)).log_prob([5], 0.0)


def test_refusals():
    wide = abi.Model(STANDARD, lambda rng, mean: rng.normal(mean, size=9))
    with pytest.raises(ValueError, match="9 dimensions"):
        abi.kde_likelihood(wide, 20)
    with pytest.raises(ValueError, match="simulations"):
        abi.kde_likelihood(normal_model(), 3)
    with pytest.raises(ValueError, match=r"trial 1: .* NaN"):
        abi.mcmc(abi.kde_likelihood(normal_model(trials=2)), [0, np.nan])
