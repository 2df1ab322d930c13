import numpy as np
import pytest
from scipy import stats

import abi_fast as abi
from tests.reference.likelihoods import exact, normal_likelihood, normal_log_density, normal_model

VALUES = np.random.default_rng(1).normal(0.7, 2, 50)


def test_the_mle_of_a_mean_and_sd_ignores_the_priors_density():
    likelihood = exact(
        abi.Prior(mean=abi.Normal(3, 0.5), sd=abi.LogNormal(0, 1)),
        lambda x, mean, sd: normal_log_density(x, mean[:, None], sd[:, None]),
    )
    estimate = abi.mle(likelihood, VALUES, seed=1)
    assert dict(estimate) == pytest.approx({"mean": VALUES.mean(), "sd": VALUES.std()}, abs=1e-3)
    best = normal_log_density(VALUES, *np.asarray(estimate)).sum()
    assert estimate.log_likelihood == pytest.approx(best)


def test_the_map_is_the_mode_in_the_parameters_own_units():
    coin = exact(abi.Prior(p=abi.Beta(1, 1)), lambda x, p: stats.binom.logpmf(x, 10, p))
    assert abi.map_estimate(coin, 7, seed=1)["p"] == pytest.approx(0.7, abs=1e-3)
    other = abi.Prior(p=abi.Beta(2, 5))
    assert abi.map_estimate(coin, 7, other, seed=1)["p"] == pytest.approx(8 / 15, abs=1e-3)
    assert 0.9999 < abi.mle(coin, 10, seed=1)["p"] <= 1


def test_the_higher_of_two_modes_is_found():
    likelihood = exact(
        abi.Prior(a=abi.Uniform(-5, 5)),
        lambda x, a: np.logaddexp(normal_log_density(a, -2), normal_log_density(a, 4, 0.05) - 2),
    )
    for seed in range(3):
        assert abi.mle(likelihood, 0, seed=seed)["a"] == pytest.approx(4, abs=1e-3)


def test_a_maximum_at_a_cliff():
    likelihood = exact(
        abi.Prior(end=abi.Uniform(0, 5)),
        lambda x, end: np.where(x.max() <= end, -len(x) * np.log(end), -np.inf),
    )
    assert abi.mle(likelihood, [0.3, 2.0, 1.1], seed=1)["end"] == pytest.approx(2, abs=1e-3)


def test_a_simulated_likelihood_is_maximised_on_common_random_numbers():
    likelihood, few = abi.synthetic_likelihood(normal_model(trials=10), 200), VALUES[:10]
    assert abi.mle(likelihood, few, seed=1)["mean"] == pytest.approx(few.mean(), abs=0.07)
    close = likelihood.log_prob([[0.0], [1e-9]], few, seed=1)
    assert close[0] == pytest.approx(close[1], abs=1e-6)


def test_refusals():
    with pytest.raises(ValueError, match="discrete 'mean'"):
        abi.mle(normal_likelihood(abi.Prior(mean=abi.Categorical([1, 2]))), [1])
    with pytest.raises(TypeError, match="not a Model"):
        abi.mle(normal_model(), 1)
    with pytest.raises(ValueError, match="starts"):
        abi.mle(normal_likelihood(), [1], starts=0)
