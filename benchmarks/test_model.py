"""Prior draws against NumPy's, and the fixed costs of the model layer."""

import numpy as np
import pytest

import abi_fast as abi

ROWS = 2**18
FAMILIES = {
    "uniform": (abi.Uniform(-1, 1, size=4), lambda rng: rng.uniform(-1, 1, (ROWS, 4))),
    "normal": (abi.Normal(0, 2, size=4), lambda rng: rng.normal(0, 2, (ROWS, 4))),
    "lognormal": (abi.LogNormal(0, 2, size=4), lambda rng: rng.lognormal(0, 2, (ROWS, 4))),
    "gamma": (abi.Gamma(shape=2, scale=3, size=4), lambda rng: rng.gamma(2, 3, (ROWS, 4))),
    "beta": (abi.Beta(2, 3, size=4), lambda rng: rng.beta(2, 3, (ROWS, 4))),
    "dirichlet": (abi.Dirichlet([1, 2, 3, 4]), lambda rng: rng.dirichlet([1, 2, 3, 4], ROWS)),
}
PRIOR = abi.Prior(mean=abi.Normal(0, 1, size=5))


@pytest.mark.parametrize("library", ["abi_fast", "numpy"])
@pytest.mark.parametrize("family", FAMILIES)
def test_prior_draws(benchmark, family, library):
    distribution, with_numpy = FAMILIES[family]
    benchmark.group = f"a million draws: {family}"
    if library == "numpy":
        benchmark(with_numpy, np.random.default_rng(1))
    else:
        benchmark(abi.Prior(x=distribution).draw, 1, 0, ROWS)


def test_reading_one_data_set(benchmark):
    benchmark(abi.Model(PRIOR, lambda rng, mean: mean).layout.read_one, np.ones(5))


def test_making_draws(benchmark):
    benchmark(abi.Draws, PRIOR, PRIOR.sample(1_000, seed=1))


def test_checking_a_table_of_ten_million_rows(benchmark):
    parameters = PRIOR.sample(10_000_000, seed=1)
    benchmark(abi.Simulations(PRIOR, parameters, parameters[:, 0]).importance_weights)
