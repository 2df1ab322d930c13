import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abi_fast as abi
from abi_fast.model.declarations import Declarations
from abi_fast.model.layout import DataLayout


def layout_of(shape, outputs=None, trials=None, steps=None, covariates=None, context=None):
    prior = abi.Prior(theta=abi.Normal(0, 1))
    return Declarations.checked(prior, outputs, trials, steps, covariates, context).layout(shape)


SCALAR = layout_of((), {"heads": abi.Count(high=10)})
VECTOR = layout_of((3,))
CURVES = layout_of((3, 2), ["sick", "well"])
CHOICES = layout_of(
    (2,),
    {"rt": abi.Real(0, 10), "choice": abi.Category(["left", "right"], missing=True)},
    trials=(2, 4),
    covariates=abi.Prior(level=abi.Categorical([0.1, 0.3])),
)
VALUES = layout_of((), trials=4)
TOWNS = layout_of((), context=abi.Prior(size=abi.Uniform(10, 100)))
DESIGNED = layout_of((), "y", steps=2, covariates={"day": [1, 2], "sky": ["wet", "dry"]})
TRIALS = {"rt": [0.5, 2], "choice": ["right", None], "level": [0.1, 0.3]}


@pytest.mark.parametrize(
    "observed",
    [7, 7.0, np.uint8(7), [7], np.array(7), {"Heads": 7}, pd.DataFrame({"heads": [7], "id": "a"})],
)
def test_a_scalar_in_any_form(observed):
    read = SCALAR.read_one(observed)
    assert (read.values.tolist(), read.offsets, read.context.shape) == ([[7]], None, (1, 0))


@pytest.mark.parametrize(
    "observed",
    [
        TRIALS,
        [[0.5, "right", 0.1], [2, None, 0.3]],
        [[0.5, 1, 0.1], [2, np.nan, 0.3]],
        np.ma.masked_equal([[0.5, 1, 0.1], [2, -1, 0.3]], -1),
        pd.DataFrame(TRIALS, index=[9, 3]).iloc[:, ::-1].assign(note="a"),
        pd.DataFrame(TRIALS).convert_dtypes().rename(columns=str.upper),
        pd.DataFrame(TRIALS).astype({"choice": "category", "level": "float32"}),
        pd.DataFrame(TRIALS).assign(choice=[" Right", None]),
        pd.DataFrame(TRIALS).to_records(),
        pd.DataFrame(TRIALS).to_dict("records"),
    ],
)
def test_trials_in_any_form(observed):
    expected = [[0.5, 1, 0.1], [2, np.nan, 0.3]]
    np.testing.assert_array_equal(CHOICES.read_one(observed).values, expected)
    many = CHOICES.read_many([observed, observed])
    np.testing.assert_array_equal(many.values, expected * 2)
    assert many.offsets.tolist() == [0, 2, 4]


@given(st.sampled_from(["f2", "f4", ">f8", "i1", "u8", "g", "O"]), st.sampled_from("CF"))
def test_any_type_and_memory_order(dtype, order):
    clean = np.arange(24.0).reshape(4, 3, 2)
    stored = np.array(clean[::-1], dtype, order=order)[::-1]
    assert np.array_equal(CURVES.read_many(stored).values, clean.reshape(4, 6))
    assert np.array_equal(CURVES.read_one(stored[1]).values, clean[1].reshape(1, 6))


def test_names_can_stand_for_whole_curves():
    assert CURVES.columns[:3] == ("sick[0]", "well[0]", "sick[1]")
    frame = pd.DataFrame({"well": [1, 3, 5], "sick": [0, 2, 4]})
    assert CURVES.read_one(frame).values.tolist() == [list(range(6))]


def test_a_frame_of_fixed_data_has_a_data_set_a_row():
    layout, frame = layout_of((2,), ["a", "b"]), pd.DataFrame({"b": [2, 4], "a": [1, 3]})
    assert layout.read_many(frame).values.tolist() == [[1, 2], [3, 4]]
    assert layout.read_one(frame.iloc[1]).values.tolist() == [[3, 4]]
    assert VECTOR.read_one(pd.Series([1, 2, 3], index=[7, 5, 6])).values.tolist() == [[1, 2, 3]]


def test_trials_or_data_sets_is_declared():
    assert len(VALUES.read_one([1, 1, 1, 1])) == 1
    assert len(SCALAR.read_many([1, 1, 1, 1])) == 4
    assert len(SCALAR.read_many([])) == len(VALUES.read_many([])) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_are_not_copied(dtype):
    array = np.ones((1_000, 4), dtype)
    assert np.shares_memory(VALUES.read_many(array).values, array)
    assert np.shares_memory(layout_of((4,)).read_many(array).values, array)


def test_float32_may_round_a_limit():
    layout = layout_of((), {"x": abi.Real(0, 0.1)})
    assert layout.read_one(np.float32(0.1)).values == np.float32(0.1)


def test_context_is_one_value_or_one_each():
    assert TOWNS.read_many([1, 2], {"size": 50}).context.tolist() == [[50], [50]]
    assert TOWNS.read_many([1, 2], [20, 30]).context.tolist() == [[20], [30]]


def test_a_design_fills_in_absent_covariates():
    assert DESIGNED.read_one([5, 6]).values.tolist() == [[5, 1, 1], [6, 2, 0]]
    own = {"y": [5, 6], "day": [3, 4], "sky": ["dry", "dry"]}
    assert DESIGNED.read_one(own).values.tolist() == [[5, 3, 0], [6, 4, 0]]


@pytest.mark.parametrize("layout", [SCALAR, CURVES, CHOICES, TOWNS, DESIGNED])
def test_strict_json_gives_the_same_layout(layout):
    assert DataLayout.from_json(json.loads(json.dumps(layout.to_json(), allow_nan=False))) == layout


@given(st.integers(0, 99_999), st.integers(0, 2), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_a_bad_value_is_placed(row, column, value):
    table = np.zeros((100_000, 3))
    table[row, column] = value
    with pytest.raises(ValueError, match=rf"data set {row}: column 'x\[{column}\]'"):
        VECTOR.read_many(table)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: SCALAR.read_one([1, 1, 1, 1]), r"shape \(\), not \(4,\).*_many"),
        (lambda: SCALAR.read_many(7), "many data sets have shape"),
        (lambda: VECTOR.read_many([1, 2, 3]), "shape"),
        (lambda: CURVES.read_one(np.ones((2, 3))), r"shape \(3, 2\)"),
        (lambda: VALUES.read_one(np.ones((1, 4))), r"shape \(trials,\)"),
        (lambda: VALUES.read_many([1, 1, 1, 1]), "data set 0"),
        (lambda: VALUES.read_many([[1] * 4, []]), "data set 1 has 0 trials"),
        (lambda: VALUES.read_one(np.ones(1_000)), "1,000 trials, but the model is for 4"),
        (lambda: SCALAR.read_one(6.5), "whole numbers"),
        (lambda: SCALAR.read_one(11), "outside the range"),
        (lambda: SCALAR.read_one(None), "NaN"),
        (lambda: SCALAR.read_one(7j), "not real numbers"),
        (lambda: SCALAR.read_many([7, "seven"]), "data set 1.*'seven' is not a number"),
        (lambda: SCALAR.read_one(7, context={"size": 1}), "declares none"),
        (lambda: VECTOR.read_one({"a": 1, "b": 2, "c": 3}), "declare outputs="),
        (lambda: CHOICES.read_one(TRIALS | {"rt": [0.5, 2000]}), "trial 1: column 'rt' is 2000"),
        (lambda: CHOICES.read_one(TRIALS | {"rt": [0.5]}), "differ in length"),
        (lambda: CHOICES.read_one(TRIALS | {"level": [0.1, 0.2]}), "none of 0.1, 0.3"),
        (lambda: CHOICES.read_one({"Rt": [1], "RT": [1]}), "could be any of"),
        (lambda: CHOICES.read_one({"rt": [1, 1], "choice": [0, 0]}), "'level' is missing"),
        (lambda: CHOICES.read_one(np.ones((2, 2))), r"shape \(trials, 3\)"),
        (lambda: CHOICES.read_many([TRIALS, TRIALS | {"choice": ["up"] * 2}]), "set 1.*'up'"),
        (lambda: CHOICES.read_many(pd.DataFrame(TRIALS)), "one data set of trials"),
        (lambda: TOWNS.read_one(1), "must give a value of 'size'"),
        (lambda: TOWNS.read_many([1, 2], [50, 500]), "data set 1: the context 'size' is 500"),
        (lambda: TOWNS.read_many([1, 2, 3], [50, 50]), "2 rows for 3"),
    ],
)
def test_faulty_data_are_refused_by_name(read, message):
    with pytest.raises(ValueError, match=message):
        read()
