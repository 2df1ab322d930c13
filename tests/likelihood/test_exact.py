import numpy as np
import pandas as pd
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


def test_a_frame_may_have_other_columns_and_letter_case():
    likelihood = abi.exact_likelihood(STANDARD, lambda data, mean: terms(data["x"], mean))
    frame = pd.DataFrame({"note": ["a", None, "b"], "day": pd.Timestamp(0), "X": [1, 2, 3]})
    assert likelihood.log_prob([0], frame) == -7
    with pytest.raises(ValueError, match=r"group \(who=2\): .*column 'X' must be finite"):
        abi.mcmc_many(likelihood, frame.assign(who=[3, 2, 3], X=[1, None, 3]), by="who")
    with pytest.raises(ValueError, match="'x' is missing"):
        likelihood.log_prob([0], frame.rename(columns={"X": "y"}))
    with pytest.raises(ValueError, match="as by="):
        abi.mcmc_many(likelihood, frame.groupby("X"))


def test_rows_of_parameters_are_never_paired_with_as_many_values():
    with pytest.raises(ValueError, match="broadcast"):
        abi.exact_likelihood(STANDARD, abi.batched(terms)).log_prob({"mean": [0, 1, 2]}, [1, 2, 3])
