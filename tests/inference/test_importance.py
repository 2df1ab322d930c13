import numpy as np
import pytest
from scipy import stats

import abi_fast as abi
from abi_fast.inference.importance import pareto_k
from tests.reference.likelihoods import (
    SMALL,
    STANDARD,
    assert_moments,
    exact,
    normal_log_density,
    normal_model,
)


def with_noise(sd):
    return exact(STANDARD, lambda x, mean: normal_log_density(x, mean, sd))


@pytest.fixture(scope="module")
def posterior():
    return abi.npe(normal_model(), 2_000, seed=1, recipes=SMALL, epochs=10)


def test_refining_gives_the_likelihoods_posterior_and_evidence(posterior):
    draws = posterior.refine(with_noise(0.5), 1, 4_000, seed=1)
    assert_moments(draws["mean"], 0.8, 0.2**0.5, 0.06)
    assert draws.log_evidence == pytest.approx(normal_log_density(1, 0, 1.25**0.5), abs=0.03)
    assert 4_000 <= draws.effective_size < draws.evaluations
    assert draws.pareto_k < 0.7
    assert abs(abi.bayes_factor(draws, abi.mcmc(with_noise(0.5), 1, seed=1)).log) < 0.05


def test_refining_under_a_narrower_prior_with_a_simulated_likelihood(posterior):
    likelihood, prior = abi.synthetic_likelihood(normal_model()), abi.Prior(mean=abi.HalfNormal(1))
    draws = posterior.refine(likelihood, 0, seed=1, prior=prior)
    assert_moments(draws["mean"], *np.array(stats.halfnorm.stats(scale=0.5**0.5)) ** [1, 0.5])


def test_a_proposal_that_misses_is_an_error(posterior):
    far = exact(STANDARD, lambda x, mean: normal_log_density(x + 4, mean, 0.1))
    with pytest.raises(abi.ConvergenceError, match="Pareto k"):
        posterior.refine(far, 0, seed=1)


def test_far_off_data(posterior):
    with pytest.raises(abi.OutOfRangeError):
        posterior.refine(with_noise(1), 50)
    assert np.isnan(posterior.refine(with_noise(1), 50, outside="nan")).all()


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_is_the_shape_of_the_tail(shape):
    weights = stats.genpareto(shape).rvs(2_000_000, random_state=1)
    assert pareto_k(weights) == pytest.approx(shape, abs=0.1)
