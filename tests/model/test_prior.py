import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import abi_fast as abi
from abi_fast.model.supports import Discrete, Interval, Simplex

MIXED = abi.Prior(
    p=abi.Beta(0.5, 2),
    s=stats.gamma([2, 3]),
    kind=abi.Categorical(["slow", "fast"]),
    w=abi.Dirichlet([1, 2]),
    t=abi.TruncatedNormal(0, 1, low=1),
    z=abi.Normal(0, 1),
)
SMALL = abi.Prior(a=abi.Normal(0, 1), w=abi.Normal(0, 1, size=2), k=abi.Categorical(["x", "y"]))


def ordered(rng, n):
    low, high = np.sort(rng.uniform(size=(2, n)), axis=0)
    return {"low": low, "high": high, "k": rng.integers(1, 4, n)}


BOUNDS = {"low": (0, 1), "high": (0, None), "k": (1, 3)}
SAMPLED = abi.Prior.from_sampler(ordered, BOUNDS)


def test_columns_and_supports_are_in_order():
    assert MIXED.columns == ("p", "s[0]", "s[1]", "kind", "w[0]", "w[1]", "t", "z")
    assert MIXED.supports[2:5] == (Interval(0), Discrete(["slow", "fast"]), Simplex(2))
    assert SAMPLED.supports == (Interval(0, 1), Interval(0), Discrete([1, 2, 3]))
    assert MIXED.contains(MIXED.sample(1_000, seed=1)).all()


@pytest.mark.parametrize("prior", [MIXED, SAMPLED], ids=["mixed", "sampled"])
@given(st.sampled_from([0, 2**32 - 20, 2**40]), st.integers(0, 1_500), st.integers(0, 40))
def test_a_row_is_the_same_in_any_range(prior, base, skipped, count):
    whole = prior.draw(7, base, base + 1_540)
    part = prior.draw(7, base + skipped, base + skipped + count)
    assert np.array_equal(part, whole[skipped : skipped + count])


def test_threads_do_not_change_the_draws(set_threads):
    tables = []
    for threads in 1, 2, 7:
        set_threads(threads)
        tables.append(MIXED.sample(30_001, seed=3))
    assert all(np.array_equal(table, tables[0]) for table in tables)


@pytest.mark.parametrize("prior", [MIXED, SAMPLED], ids=["mixed", "sampled"])
def test_priors_pickle(prior):
    restored = pickle.loads(pickle.dumps(prior))
    assert restored == prior
    assert np.array_equal(restored.sample(5, seed=1), prior.sample(5, seed=1))


def test_a_sampler_keeps_its_dependence():
    low, high, _ = SAMPLED.sample(5_000, seed=1).T
    assert (low < high).all()
    assert len(np.unique(low)) == 5_000
    assert stats.kstest(low, stats.beta(1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "density", [lambda low, high, k: np.log(high - low), lambda p: np.log(p["high"] - p["low"])]
)
def test_a_sampler_can_have_a_density(density):
    prior = abi.Prior.from_sampler(ordered, BOUNDS, density)
    assert prior.log_prob([[0.25, 0.75, 1], [2, 1, 1]]).tolist() == [np.log(0.5), -np.inf]
    with pytest.raises(ValueError, match="no density"):
        SAMPLED.log_prob([0.25, 0.75, 1])


def test_a_saved_sampler_keeps_its_description_only():
    restored = abi.Prior.from_json(json.loads(json.dumps(SAMPLED.to_json(), allow_nan=False)))
    assert (restored.columns, restored.supports) == (SAMPLED.columns, SAMPLED.supports)
    with pytest.raises(ValueError, match="cannot be sampled"):
        restored.sample(1)


def test_loading_a_prior_imports_nothing_heavy():
    script = (
        f"import sys, abi_fast; abi_fast.Prior.from_json({MIXED.to_json()!r}); "
        "assert not {'scipy', 'numba', 'pandas', 'narwhals'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("sampler", "bounds", "message"),
    [
        (ordered, {"low": (0.5, 1)}, "drew low"),
        (ordered, {"width": (0, 1)}, "bounds has 'width'"),
        (ordered, {"low": (1, 0)}, "bounds of 'low'"),
        (lambda rng, n: rng.normal(size=n), None, "dict of arrays"),
        (lambda rng, n: {"a": rng.normal()}, None, "n rows"),
        (lambda rng, n: {"a": np.full(n, np.nan)}, None, "drew a = nan"),
        (lambda rng, n: {"a": np.random.default_rng().normal(size=n)}, None, "from its rng"),
    ],
)
def test_a_faulty_sampler_is_refused(sampler, bounds, message):
    with pytest.raises(ValueError, match=message):
        abi.Prior.from_sampler(sampler, bounds)


@pytest.mark.parametrize(
    "parameters",
    [
        [[1, 2, 3, 1], [1, 4, 5, 0]],
        [[1, 2, 3, "y"], [1, 4, 5, "x"]],
        {"k": ["y", "x"], "w": [[2, 3], [4, 5]], "a": 1},
        pd.DataFrame({"w[1]": [3, 5], "K": ["y", "x"], "a": 1, "w[0]": [2, 4], "note": "n"}),
        abi.Draws(SMALL, [[1, 2, 3, 1], [1, 4, 5, 0]]),
    ],
)
def test_parameters_are_read_in_any_form(parameters):
    assert SMALL.as_matrix(parameters).tolist() == [[1, 2, 3, 1], [1, 4, 5, 0]]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ([1, 2, 3], r"shape \(n, 4\)"),
        ([1, 2, np.nan, 0], r"'w\[1\]' is NaN"),
        ({"a": 1, "w": [2, 3]}, "'k' is missing"),
        ({"a": 1, "w": [2, 3, 4], "k": "x"}, "'w' must have shape"),
        ({"a": 1, "w": [2, 3], "k": "z"}, "'z' is not one of"),
        ({"a": [1, 2], "w": [2, 3], "k": ["x"] * 3}, "differ"),
    ],
)
def test_wrong_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        SMALL.as_matrix(parameters)


def test_a_name_is_not_mistaken_for_its_other_case():
    prior = abi.Prior(n=abi.Normal(0, 1), N=abi.Normal(0, 1))
    assert prior.as_matrix({"N": 2, "n": 1}).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="'n' is missing"):
        prior.as_matrix({"N": 2})
