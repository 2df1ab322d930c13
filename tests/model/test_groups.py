"""One data frame as many data sets, and results under their keys."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abi_fast as abi
from abi_fast.model.groups import Groups, grouped

BY = ["subject", "condition"]
PRIOR = abi.Prior(mean=abi.Normal(0, 3))
COLUMNS = {
    "Condition": ["hard", "easy", "easy", "hard", "easy", "easy"],
    "note": ["a", None, "c", "d", "e", "f"],
    "side": ["left", "right", "Right", "left", "left", "right"],
    "subject": [7, 7, 2, 7, 2, 7],
    "RT": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
}
KEYS = (2, "easy"), (7, "easy"), (7, "hard")
ROWS = [[0.3, 1], [0.5, 0], [0.2, 1], [0.6, 1], [0.1, 0], [0.4, 0]]


def layout_of(labels=("left", "right"), **declarations):
    outputs = {"rt": abi.Real(low=0), "side": abi.Category(labels)}
    if "context" in declarations:
        simulator = abi.batched(lambda rng, mean, age: (abs(mean), mean > 0))
    else:
        simulator = abi.batched(lambda rng, mean: (abs(mean), mean > 0))
    return abi.Model(PRIOR, simulator, trials=(2, 5), outputs=outputs, **declarations).layout


def read(table, by=BY, layout=None):
    with grouped(table, by) as (each, keys):
        return (layout or layout_of()).read_many(each), keys


def pandas_with_categories(columns):
    frame = pd.DataFrame(columns, index=[9, 3, 3, 1, 0, 5])
    return frame.astype(dict.fromkeys({"Condition", "side"} & set(columns), "category"))


def polars_with_categories(columns):
    return pl.DataFrame(columns).with_columns(pl.col(pl.String).cast(pl.Categorical))


def pandas_nullable(columns):
    return pd.DataFrame(columns).convert_dtypes()


KINDS = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pl.LazyFrame,
    pandas_with_categories,
    polars_with_categories,
    pandas_nullable,
]


@pytest.mark.parametrize("kind", KINDS)
def test_any_table_gives_the_same_groups(kind):
    datasets, keys = read(kind(COLUMNS))
    assert keys.keys == KEYS
    assert datasets.values.tolist() == ROWS
    assert datasets.lengths.tolist() == [2, 2, 2]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_booleans_are_categories_and_keys(kind):
    table = kind({"rt": [1.0, 2, 3, 4], "side": [True, False] * 2, "on": [True] * 2 + [False] * 2})
    datasets, keys = read(table, "on", layout_of(labels=[0, 1]))
    assert keys.keys == (False, True)
    assert datasets.values.tolist() == [[3, 1], [4, 0], [1, 1], [2, 0]]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("ab")), min_size=1, max_size=40))
def test_groups_are_those_of_pandas(labels):
    frame = pd.DataFrame(labels, columns=BY).assign(x=np.arange(len(labels)) / 2)
    model = abi.Model(PRIOR, abi.batched(lambda rng, mean: mean), trials=(1, 40))
    datasets, keys = read(frame, layout=model.layout)
    expected = dict(list(frame.groupby(BY)["x"]))
    assert keys.keys == tuple(expected)
    assert datasets.values[:, 0].tolist() == pd.concat(expected.values()).tolist()


def changed(column, row, value):
    return COLUMNS | {
        column: [value if at == row else old for at, old in enumerate(COLUMNS[column])]
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (changed("side", 3, "up"), r"subject=7, condition='hard'\): column 'side': 'up' is not"),
        (changed("RT", 4, None), r"subject=2, condition='easy'\), row 4 .*column 'rt' is NaN"),
        (changed("side", 5, None), r"condition='easy'\), row 5 of the table: column 'side' is NaN"),
        (changed("RT", 0, -1.0), r"condition='hard'\), row 0 of the table: column 'rt' is -1"),
        (changed("subject", 0, 8), r"subject=7, condition='hard'\) has 1 trials"),
        (changed("subject", 2, None), r"row 2 of the table is in no group: its 'subject'"),
        (changed("Condition", 1, None), r"row 1 of the table is in no group"),
        ({k: v for k, v in COLUMNS.items() if k != "RT"}, r"group \(subject=2.*'rt' is missing"),
        ({k: v for k, v in COLUMNS.items() if k != "subject"}, r"'subject' is missing"),
    ],
)
def test_a_fault_is_named_with_its_group_and_column(kind, columns, message):
    with pytest.raises(ValueError, match=message):
        read(kind(columns))


@pytest.mark.parametrize("slip", ["Easy", "easy "])
def test_a_slip_in_a_key_does_not_split_its_group(slip):
    frame = pd.DataFrame(COLUMNS).assign(Condition=["easy"] * 3 + [slip] * 3)
    with pytest.raises(ValueError, match=f"'Condition' has both 'easy' and '{slip}'"):
        read(frame, by="condition")
    assert len(read(frame.astype({"Condition": "category"}), by="condition")[0]) == 2


def test_empty_groups_and_tables_are_refused():
    levels = ["easy", "hard", "medium"]
    for frame in (
        pd.DataFrame(COLUMNS).astype({"Condition": pd.CategoricalDtype(levels)}),
        pl.DataFrame(COLUMNS).cast({"Condition": pl.Enum(levels)}),
    ):
        with pytest.raises(ValueError, match=r"group \(Condition='medium'\) is empty"):
            read(frame)
    with pytest.raises(ValueError, match="no rows"):
        read(pd.DataFrame(COLUMNS)[:0])
    with pytest.raises(ValueError, match="needs a data frame"):
        read(np.zeros((3, 2, 2)))
    with pytest.raises(ValueError, match="give by="):
        read(pd.DataFrame(COLUMNS), by=None)


def test_the_context_comes_from_a_column():
    layout = layout_of(context=abi.Prior(age=abi.Uniform(0, 100)))
    datasets, _ = read(COLUMNS | {"age": [70, 70, 20, 70, 20, 70]}, layout=layout)
    assert datasets.context.tolist() == [[20], [70], [70]]
    with pytest.raises(ValueError, match=r"subject=2.*the context 'age' must have one value"):
        read(COLUMNS | {"age": [70, 70, 20, 70, 21, 70]}, layout=layout)


def test_a_key_may_also_be_a_covariate():
    simulator = abi.batched(lambda rng, mean, dose: mean * dose)
    model = abi.Model(PRIOR, simulator, trials=2, covariates=abi.Prior(dose=abi.Uniform(0, 9)))
    datasets, _ = read({"dose": [5, 1, 5, 1], "y": [1, 2, 3, 4]}, "dose", model.layout)
    assert datasets.values.tolist() == [[2, 1], [4, 1], [1, 5], [3, 5]]


@pytest.fixture(scope="module")
def table():
    return abi.Model(PRIOR, abi.batched(lambda rng, mean: mean)).simulate(20_000, seed=1)


def test_results_are_indexed_by_key_and_not_by_position(table):
    frame = pd.DataFrame({"subject": [2, 1, 5], "x": [2.0, 1.0, 5.0]})
    draws = abi.rejection_many(table, frame, by="subject", keep=20)
    assert draws.groups == (1, 2, 5)
    for kept in draws, pickle.loads(pickle.dumps(draws)):
        assert [round(kept[key]["mean"].mean()) for key in kept.groups] == [1, 2, 5]
    assert [round(one["mean"].mean()) for one in draws] == [1, 2, 5]
    assert draws[1:].groups == (2, 5)
    with pytest.raises(KeyError, match="0 is not among the groups"):
        draws[0]
    frame.loc[2, "x"] = 500
    with pytest.raises(ValueError, match=r"^group \(subject=5\): the observed"):
        abi.rejection_many(table, frame, by="subject", keep=20)


def test_tables_of_results_carry_the_keys(table):
    frame = pl.DataFrame({"subject": [2, 1], "condition": ["mean", "b"], "x": [2.0, 1.0]})
    draws = abi.rejection_many(table, frame, by=BY, keep=20)
    assert round(draws[2, "mean"]["mean"].mean()) == 2
    means = draws.to_pandas().groupby(BY)["mean"].mean().round().to_dict()
    assert means == {(1, "b"): 1, (2, "mean"): 2}
    assert round(draws.summary().to_pandas().loc[(2, "mean", "mean"), "50%"]) == 2
    assert "subject=1, condition='b': mean" in repr(draws.summary())
    assert draws.to_arviz()["posterior"].coords["condition"].values.tolist() == ["b", "mean"]
    named = abi.rejection_many(table, frame[["condition", "x"]], by="condition", keep=20)
    assert named["mean"].shape == (2, 20)
    assert [round(one["mean"].mean()) for one in (named["b"], named.group("mean"))] == [1, 2]


def test_a_blank_key_is_a_missing_one():
    with pytest.raises(ValueError, match="row 1 of the table is in no group"):
        Groups({"who": ["a", " "], "x": [1, 2]}, "who")
