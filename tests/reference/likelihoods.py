"""Small models, and exact likelihoods to set beside their approximations."""

import numpy as np

import abi_fast as abi

STANDARD = abi.Prior(mean=abi.Normal(0, 1))
SMALL = [abi.Recipe(layers=2, width=16, depth=3, weight_decay=0.02, regression=False)]


def normal_log_density(x, mean, sd=1.0):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def exact(prior, function):
    return abi.exact_likelihood(prior, abi.batched(function))


def normal_likelihood(prior=STANDARD):
    """Of any number of trials with an sd of one."""
    return exact(prior, lambda x, mean: normal_log_density(x, mean[:, None]))


def normal_model(**declared):
    return abi.Model(STANDARD, abi.batched(lambda rng, mean: rng.normal(mean)), **declared)


def coin_model():
    return abi.Model(abi.Prior(p=abi.Beta(1, 1)), abi.batched(lambda rng, p: rng.binomial(10, p)))


def failing_model(**declared):
    """A run fails with probability p, and is otherwise noise."""

    @abi.batched
    def simulate(rng, p):
        return np.where(rng.random(len(p)) < p, np.nan, rng.normal(size=len(p)))

    return abi.Model(abi.Prior(p=abi.Uniform(0, 1)), simulate, **declared)


def assert_moments(draws, mean, sd, tolerance=0.12):
    """Both to within ``tolerance`` sds."""
    assert abs(draws.mean() - mean) < tolerance * sd, (draws.mean(), mean)
    assert abs(draws.std() - sd) < tolerance * sd, (draws.std(), sd)
