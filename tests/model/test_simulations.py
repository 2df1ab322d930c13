import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abi_fast as abi

PRIOR = abi.Prior(theta=abi.Normal(0, 1))
PAIR = abi.Prior(a=abi.Normal(0, 1), b=abi.Uniform(0, 0.1))


def table_of(prior, parameters, **declarations):
    return abi.Simulations(prior, parameters, np.zeros(len(parameters)), **declarations)


def test_undeclared_kinds_come_from_the_runs_that_worked():
    data = [[1, -1, 0.5, 1e20, 3], [2, 1, 2, 1e30, 4], [0.5, np.nan, 0, 0, -1]]
    outputs = dict.fromkeys("abcd") | {"e": abi.Real(low=0)}
    table = abi.Simulations(PRIOR, [0, 1, 2], data, outputs=outputs)
    assert table.failed.tolist() == [False, False, True]
    signed = abi.Count(low=None)
    assert table.layout.kinds == (abi.Count(), signed, abi.Real(), abi.Real(), abi.Real(low=0))


def test_a_frame_names_the_outputs():
    frame = pd.DataFrame({"low": [1.5, 2], "theta": [0.1, 0.2], "high": [3, 4]})
    table = abi.Simulations(PRIOR, frame, frame[["low", "high"]])
    assert table.layout.read_one({"high": 9, "low": 8}).values.tolist() == [[8, 9]]
    chosen = abi.Simulations(PRIOR, frame, frame, outputs=["high", "low"])
    assert chosen.data.tolist() == [[3, 1.5], [4, 2]]


def test_ragged_tables_with_covariates_and_context():
    data = [np.array([[1, 0.5]]), np.array([[2, 0.1], [np.inf, 0.2]]), np.array([[4, 0.9]])]
    table = abi.Simulations(
        PRIOR,
        [0, 1, 2],
        data,
        trials=(1, 2),
        covariates=abi.Prior(dose=abi.Uniform(0, 1)),
        context=abi.Prior(size=abi.Uniform(0, 9)),
        context_values=[7, 8, 9],
    )
    assert table.layout.columns == ("x", "dose")
    for index in slice(1, None), slice(None, None, -2), [1, 1, 0], ~table.failed, slice(0, 0):
        rows, part = np.arange(3)[index], table[index]
        assert [one.tolist() for one in part.data] == [data[row].tolist() for row in rows]
        assert part.failed.tolist() == (rows == 1).tolist()
        assert part.context[:, 0].tolist() == (rows + 7).tolist()


@pytest.mark.parametrize("with_design", [True, False])
def test_data_may_or_may_not_carry_a_fixed_design(with_design):
    full = np.array([[[5, 6, 1], [7, 8, 2]]] * 3)
    data = full if with_design else full[..., :2]
    table = abi.Simulations(PRIOR, [0, 1, 2], data, steps=2, covariates={"day": [1, 2]})
    assert np.array_equal(table.data, full)


def test_a_declared_proposal_weights_back_to_the_prior():
    rng = np.random.default_rng(1)
    theta = rng.normal(2, 1, 400_000)
    data = rng.normal(theta, 1)
    with pytest.raises(ValueError, match=r"not from the prior: 'theta'.*proposal="):
        abi.Simulations(PRIOR, theta, data).importance_weights()
    proposal = abi.Prior(theta=abi.Normal(2, 1))
    weights = abi.Simulations(PRIOR, theta, data, proposal=proposal).importance_weights()
    near = np.abs(data) < 0.1
    assert weights.mean() == pytest.approx(1)
    assert np.average(theta[near], weights=weights[near]) == pytest.approx(0, abs=0.1)
    assert np.average(theta[near] ** 2, weights=weights[near]) == pytest.approx(0.5, abs=0.15)


def test_a_proposal_may_be_wider_and_in_another_order():
    proposal = abi.Prior(b=abi.Uniform(0, 0.2), a=abi.Normal(0, 1))
    parameters = proposal.sample(1_000, seed=1)[:, ::-1]
    weights = table_of(PAIR, parameters, proposal=proposal).importance_weights()
    inside = parameters[:, 1] < 0.1
    np.testing.assert_allclose(weights, inside / inside.mean())


def test_a_false_or_narrow_proposal_is_refused():
    narrow = abi.Prior(theta=abi.Uniform(-1, 1))
    with pytest.raises(ValueError, match=r"'theta'.*does not cover"):
        table_of(PRIOR, narrow.sample(999, seed=1), proposal=narrow).importance_weights()
    shifted = abi.Prior(theta=abi.Normal(2, 1))
    with pytest.raises(ValueError, match="not from its proposal"):
        table_of(PRIOR, PRIOR.sample(999, seed=1), proposal=shifted).importance_weights()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a, b: (a + 0.1, b), "'a' has median"),
        (lambda a, b: (a * 0.9, b), "'a' has median"),
        (lambda a, b: (a[abs(a) < 2.5], b[abs(a) < 2.5]), "'a' has median"),
        (lambda a, b: (a, np.full_like(b, 0.05)), "'b' has median"),
        (lambda a, b: (np.full_like(a, 0), np.full_like(b, 0.05)), "'a' has median"),
        (lambda a, b: (a, np.append(b[1:], 0.2)), "'b' is 0.2 in row 9,999"),
        (lambda a, b: (np.sort(a), np.sort(b)), "'a' and 'b'"),
    ],
)
def test_a_table_not_from_the_prior_is_refused(spoil, message):
    rng = np.random.default_rng(2)
    parameters = np.column_stack(spoil(rng.normal(size=10_000), rng.uniform(0, 0.1, 10_000)))
    with pytest.raises(ValueError, match=message):
        table_of(PAIR, parameters).importance_weights()


@given(
    st.integers(100, 3_000), st.integers(1, 40), st.sampled_from(["f4", "f8"]), st.integers(0, 99)
)
def test_honest_tables_pass_sorted_repeated_or_narrowed(rows, repeats, dtype, seed):
    prior = abi.Prior(
        g=abi.Gamma(shape=0.01, scale=1),
        b=abi.Uniform(0.099999, 0.1),
        k=abi.Categorical([0.1, 0.7], [0.99, 0.01]),
        w=abi.Dirichlet([1, 2, 3]),
    )
    parameters = prior.sample(rows, seed)
    parameters = np.repeat(parameters[parameters[:, 0].argsort()], repeats, axis=0).astype(dtype)
    assert table_of(prior, parameters).importance_weights() is None


def test_a_table_that_float32_has_flattened_is_refused():
    prior = abi.Prior(theta=abi.Normal(1e9, 1))
    with pytest.raises(ValueError, match="'theta'"):
        table_of(prior, prior.sample(1_000, seed=1).astype(np.float32)).importance_weights()


def test_rows_picked_by_value_are_no_longer_from_the_prior():
    table = abi.Model(PRIOR, abi.batched(lambda rng, theta: theta)).simulate(2_000, seed=1)
    assert table[::2].importance_weights() is None
    with pytest.raises(ValueError, match="'theta'"):
        table[table.data > 0].importance_weights()


@pytest.mark.parametrize(
    ("arguments", "declarations", "message"),
    [
        (([0, 1], [1, 2, 3]), {}, "2 rows of parameters and 3"),
        (([0, np.nan], [1, 2]), {}, "'theta' is NaN in row 1"),
        (([0, 1], [1, -2]), {"outputs": {"n": abi.Count()}}, "data set 1: column 'n'"),
        (([0, 1], [[1], [1, 2]]), {}, "data set 1"),
        (([0, 1], [[1], [1, 2]]), {"trials": 1}, "data set 1 has 2 trials"),
        (([0, 1], [1, 2]), {"context": PAIR}, "context_values="),
        (([0, 1], [1, 2]), {"proposal": PAIR}, "proposal must be"),
    ],
)
def test_a_faulty_table_is_refused(arguments, declarations, message):
    with pytest.raises(ValueError, match=message):
        abi.Simulations(PRIOR, *arguments, **declarations)
