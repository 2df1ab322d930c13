import pickle

import numpy as np
import pytest

import abi_fast as abi

PRIOR = abi.Prior(
    mean=abi.Normal(1e9, 1),
    w=abi.Uniform(0, 1, size=2),
    kind=abi.Categorical(["a", "b"], [0.2, 0.8]),
)
VALUES = PRIOR.sample(30_000, seed=1).reshape(3, 10_000, 4)
MANY = abi.Draws(PRIOR, VALUES, [False, True, False])


def test_parameters_come_by_name_in_their_own_shape():
    assert np.array_equal(MANY["w"], VALUES[..., 1:3])
    assert np.array_equal(MANY[2]["w[1]"], VALUES[2, :, 2])
    assert np.array_equal(MANY["kind"] == "b", VALUES[..., 3])
    assert list(dict(MANY[0])) == ["mean", "w", "kind"]
    with pytest.raises(KeyError, match="'mean', 'w', 'kind'"):
        MANY["sd"]


def test_data_sets_keep_their_order_and_flags():
    assert np.shares_memory(np.asarray(MANY), VALUES)
    assert [one.atypical for one in MANY] == [False, True, False]
    assert np.array_equal(MANY[-1], VALUES[2])
    assert MANY[1:].atypical.tolist() == [True, False]
    assert MANY[1][:5].shape == (5, 4)
    assert np.array_equal(pickle.loads(pickle.dumps(MANY)), VALUES)
    assert "1 atypical" in repr(MANY)


def test_the_summary_has_the_moments_and_quantiles():
    summary = MANY[1].summary()
    exact = {"mean": 0.5, "sd": 12**-0.5, "2.5%": 0.025, "50%": 0.5, "97.5%": 0.975}
    assert summary["w[0]"] == pytest.approx(exact, abs=0.015)
    assert summary["kind=b"]["mean"] == pytest.approx(0.8, abs=0.015)
    assert MANY.summary()["w[0]"]["sd"][1] == pytest.approx(summary["w[0]"]["sd"])
    assert MANY.summary().to_pandas().loc[1].to_numpy() == pytest.approx(summary.to_pandas().values)


def test_the_printed_summary_keeps_the_digits_that_matter():
    lines = str(MANY[1].summary()).splitlines()
    printed = [float(word) for word in lines[1].split()[1:]]
    np.testing.assert_allclose(printed, list(MANY[1].summary()["mean"].values()), 0, atol=0.01)
    assert "atypical" in lines[-1]


def test_frames_have_a_row_a_draw():
    frame = MANY.to_pandas()
    assert frame.loc[(2, 7), "w[1]"] == VALUES[2, 7, 2]
    assert np.array_equal(PRIOR.as_matrix(MANY[1].to_pandas()), VALUES[1])


def test_an_unanswered_data_set_stays_unanswered():
    values = VALUES[:, :5].copy()
    values[1] = np.nan
    draws = abi.Draws(PRIOR, values)
    assert draws["kind"][1].tolist() == [None] * 5
    assert np.isnan(draws.summary()["kind=a"]["mean"]).tolist() == [False, True, False]
    assert draws.to_pandas().loc[1].isna().all(axis=None)


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_draws_have_no_sd(count):
    assert np.isnan(abi.Draws(PRIOR, VALUES[0, :count]).summary()["mean"]["sd"])
