import pickle

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.store.table import StoredSimulations
from tests.reference.model_zoo import MODELS, assert_same_table


@pytest.mark.parametrize("name", ["plain", "trials"])
def test_indexing_is_that_of_a_table_in_memory(tmp_path, name):
    stored = MODELS[name].simulate(300, seed=1, store=tmp_path)
    table = MODELS[name].simulate(300, seed=1)
    assert isinstance(stored, StoredSimulations)
    shuffled = np.random.default_rng(1).integers(-300, 300, 50)
    for index in 7, -1, slice(50, 280), slice(3, 6), slice(None, None, -7), shuffled, ~table.failed:
        assert_same_table(stored[index], table[index])
    assert_same_table(stored[50:280][20:200], table[70:250])
    for small in stored[3:9], stored[[3, 4, 5, 6, 7, 8]]:  # These are in memory.
        assert_same_table(small[1:3], table[4:6])
    assert_same_table(pickle.loads(pickle.dumps(stored)), table)
    np.testing.assert_array_equal(stored["mean"], table["mean"])
    assert len(stored[5:5]) == 0
    with pytest.raises(IndexError):
        stored[[300]]


@pytest.mark.parametrize("options", [{"epsilon": 0.3}, {"keep": 99, "adjust": True}])
def test_rejection_reads_a_store_by_its_path(tmp_path, options):
    model = MODELS["batched"]
    model.simulate(2_000, seed=1, store=tmp_path)
    found = abi.rejection(str(tmp_path), [0, 1], seed=1, **options)
    expected = abi.rejection(model.simulate(2_000, seed=1), [0, 1], seed=1, **options)
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected))


def test_a_store_with_given_values_is_not_from_the_prior(tmp_path):
    MODELS["plain"].simulate(100, given={"mean": 0}, store=tmp_path)
    with pytest.raises(ValueError, match="not from the prior"):
        abi.rejection(tmp_path, 0, keep=5)
