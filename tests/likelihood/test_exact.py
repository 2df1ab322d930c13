import numpy as np
import pytest

import abi_fast as abi
from tests.reference.likelihoods import STANDARD, normal_likelihood


def terms(x, mean):
    return -((x - mean) ** 2) / 2


@pytest.mark.parametrize(
    "function", [terms, abi.simulator(terms), abi.batched(lambda x, mean: terms(x, mean[:, None]))]
)
def test_every_kind_of_function_has_its_terms_summed(function):
    values = abi.exact_likelihood(STANDARD, function).log_prob({"mean": [0, 1]}, [1, 2, 3])
    np.testing.assert_allclose(values, [-7, -2.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: abi.exact_likelihood(STANDARD, lambda x, mu: 0), "'mean' by name"),
        (lambda: abi.mcmc(normal_likelihood(), [1, np.nan]), r"finite, not nan at \[1\]"),
        (lambda: abi.mcmc_many(normal_likelihood(), [[1], [np.inf]]), "data set 1: .* finite"),
        (lambda: abi.mcmc(normal_likelihood(), []), "no values"),
        (lambda: abi.mcmc(normal_likelihood(), [1], draws=0), "draws"),
        (lambda: abi.mcmc(normal_likelihood(), [1], workers=2), "run a simulator"),
        (
            lambda: abi.mcmc(abi.exact_likelihood(STANDARD, lambda x, mean: np.log(mean)), 1),
            "is nan at {'mean': -",
        ),
        (
            lambda: abi.mcmc(abi.exact_likelihood(STANDARD, abi.batched(lambda x, mean: 0)), 1),
            "as many rows",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
