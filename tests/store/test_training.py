"""Training reads a large store a stretch at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abi_fast as abi
from abi_fast.model import model
from abi_fast.neural import budgets, training_data
from abi_fast.store import chunks, filling, table
from tests.reference.model_zoo import MEAN

SMALL = [abi.Recipe(layers=2, width=16, depth=1, regression=True)]


@pytest.fixture(autouse=True)
def larger_chunks(small_chunks, monkeypatch):
    monkeypatch.setattr(model, "CHUNK_VALUES", 2_000)
    monkeypatch.setattr(filling, "CHUNK_VALUES", 2_000)


@pytest.fixture
def largest_read(monkeypatch):
    monkeypatch.setattr("abi_fast.model.datasets.BLOCK_VALUES", 1_000)
    sizes, room = [0], table.StoredRows._room
    monkeypatch.setattr(table.StoredRows, "_room", lambda self, n: sizes.append(n) or room(self, n))
    return lambda: max(sizes)


@given(
    st.lists(st.lists(st.booleans(), max_size=20), min_size=1, max_size=4),
    st.builds(slice, st.integers(0, 40), st.integers(0, 40), st.integers(1, 5)),
)
def test_random_rows_are_where_the_masks_are_true(masks, some):
    masks = [np.array(mask, bool) for mask in masks]
    rows, expected = training_data.RandomRows(masks), np.flatnonzero(np.concatenate(masks))
    assert (len(rows), rows[some].tolist()) == (len(expected), expected[some].tolist())


def test_npe_gives_the_bits_of_the_table_in_memory(tmp_path, monkeypatch):
    def simulator(rng, mean):
        return np.where(rng.random(len(mean)) < 0.1, np.nan, rng.normal(mean))

    monkeypatch.setattr(training_data, "RESIDENT_VALUES", 4_000)
    noisy = abi.Model(MEAN, abi.batched(simulator, size=100))
    stored, opened, read = noisy.simulate(40_000, seed=1, store=tmp_path), [], chunks.Chunk.read
    monkeypatch.setattr(chunks.Chunk, "read", lambda *given: opened.append(1) or read(*given))
    options = {"seed": 1, "recipes": SMALL, "epochs": 4}
    draws = abi.npe(stored, **options).sample(2, draws=4_000, seed=1)["mean"]
    assert (draws.mean(), draws.var()) == pytest.approx((1, 0.5), abs=0.06)
    assert not {"parameters", "data"} & set(vars(stored))
    # Were each of its 18 parts spread over the store, every chunk would be opened 80 times.
    assert len(opened) < 20 * len(list(tmp_path.glob("*.npz")))
    for source in str(tmp_path), noisy.simulate(40_000, seed=1):
        again = abi.npe(source, **options).sample(2, draws=4_000, seed=1)
        np.testing.assert_array_equal(again["mean"], draws)


@pytest.mark.parametrize("is_large", [False, True])
def test_npe_on_a_store_of_trials(tmp_path, monkeypatch, largest_read, is_large):
    trials = abi.Model(MEAN, abi.batched(lambda rng, mean: rng.normal(mean), size=50), trials=4)
    trials.simulate(8_000, seed=1, store=tmp_path)
    if is_large:
        monkeypatch.setattr(budgets, "MOST_TABLE_ROWS", 1_000)
    posterior = abi.npe(tmp_path, seed=1, recipes=SMALL, epochs=6)
    draws = posterior.sample([1, 0, 2, 1], draws=4_000, seed=1)["mean"]
    assert (draws.mean(), draws.std()) == pytest.approx((0.8, 0.2**0.5), abs=0.12)
    assert posterior.simulations == 8_000
    assert not is_large or largest_read() <= 8_000


def test_nle_on_a_store_of_trials_with_a_whole_and_a_real_part(tmp_path, monkeypatch):
    def simulator(rng, mean):
        return rng.normal(mean), rng.random(len(mean)) < 1 / (1 + np.exp(-mean))

    monkeypatch.setattr(training_data, "RESIDENT_VALUES", 20_000)
    trials = abi.Model(MEAN, abi.batched(simulator, size=100), trials=5)
    stored = trials.simulate(8_000, seed=1, store=tmp_path)
    likelihood = abi.nle(stored, seed=1, recipes=SMALL, epochs=5)
    exact = -0.5 * np.log(2 * np.pi) - 0.5 * 0.5**2 - np.log1p(np.exp(-1))
    assert likelihood.log_prob({"mean": 1}, [[0.5, 1]]) == pytest.approx(exact, abs=0.08)
    assert not {"parameters", "data"} & set(vars(stored))


def test_rejection_does_not_gather_the_rows_of_one_length(tmp_path, monkeypatch, largest_read):
    monkeypatch.setattr("abi_fast.abc.sources.CHUNK_VALUES", 1_000)
    simulator = abi.batched(lambda rng, mean, dose: rng.normal(mean * dose), size=50)
    design = abi.Prior(dose=abi.Categorical([1, 2]))
    trials = abi.Model(MEAN, simulator, trials=(1, 2), covariates=design)
    trials.simulate(10_000, seed=1, store=tmp_path)
    found = abi.rejection(tmp_path, [[0.5, 2]], keep=100, seed=1)
    assert largest_read() < 1_100
    expected = abi.rejection(trials.simulate(10_000, seed=1), [[0.5, 2]], keep=100, seed=1)
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected))
