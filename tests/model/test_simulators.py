import functools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abi_fast.model.simulators import SimulationError, as_simulator, batched, simulator
from abi_fast.seeds import generator

KINDS = [as_simulator, batched(size=4), simulator]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=["plain", "batched", "compiled"])


def noisy(rng, mean, sd=2.0):
    return rng.normal(mean, sd)


@batched(size=7)
def decorated(rng, mean):
    return rng.normal(mean, 1.0), mean > 0


@every_kind
def test_names_and_direct_call(kind):
    made = kind(noisy)
    assert (made.argument_names, made.required_names) == (("mean", "sd"), ("mean",))
    assert made(np.random.default_rng(1), 3.0) == np.random.default_rng(1).normal(3.0, 2.0)


@every_kind
def test_defaults_apply_and_unnamed_inputs_are_left_out(kind):
    data = kind(noisy).run({"mean": np.full(4000, 5.0), "other": np.zeros(4000)}, 1, 0)
    assert len(np.unique(data)) == 4000
    assert (data.mean(), data.std()) == pytest.approx((5, 2), abs=0.1)


@every_kind
@given(batches=st.integers(1, 9), lengths=st.lists(st.integers(1, 9), min_size=40, max_size=40))
def test_split_work_gives_the_same_bits(kind, batches, lengths):
    made, cut = kind(noisy), 4 * batches
    offsets = np.cumsum([0, *lengths])
    mean = np.arange(offsets[-1], dtype=float)
    whole = made.run({"mean": mean[:40]}, 5, 100)
    assert np.array_equal(made.run({"mean": mean[cut:40]}, 5, 100 + cut), whole[cut:])
    rows = np.arange(100, 140)
    assert np.array_equal(made.run({"mean": mean[:40]}, 5, 0, rows=rows), whole)
    trials = made.run({"mean": mean}, 5, 100, offsets)
    rest = made.run({"mean": mean[offsets[cut] :]}, 5, 100 + cut, offsets[cut:] - offsets[cut])
    assert np.array_equal(rest, trials[offsets[cut] :])
    assert len(np.unique(trials - mean)) == len(mean)


def test_plain_rows_use_the_documented_streams():
    key = 2**64 - 3
    data = as_simulator(noisy).run({"mean": np.zeros(5)}, key, 9, np.array([0, 2, 2, 5]))
    streams = [(9, 0), (9, 1), (11, 0), (11, 1), (11, 2)]
    assert data.tolist() == [generator(key, *stream).normal(0, 2) for stream in streams]


@every_kind
def test_mixed_tuple_becomes_columns(kind):
    data = kind(lambda rng, x, k: (x, k, x > 0)).run(
        {"x": np.array([-1.5, 2.0]), "k": np.array([3, 4])}, 1, 0
    )
    assert data.dtype == np.float64
    assert data.tolist() == [[-1.5, 3, 0], [2, 4, 1]]


@every_kind
def test_writing_to_an_input_changes_nothing_outside(kind):
    def overwrite(rng, vector):
        vector += 1
        return vector

    vectors = np.broadcast_to(np.array([1.0, 2.0]), (6, 2))
    assert kind(overwrite).run({"vector": vectors}, 1, 0).tolist() == [[2, 3]] * 6


@pytest.mark.parametrize("kind", [as_simulator, batched(size=1), simulator])
def test_exception_names_row_and_inputs(kind):
    def fragile(rng, theta):
        if theta > 0.9:
            raise ArithmeticError("too large")
        return theta

    with pytest.raises(SimulationError, match=r"row 12 \(theta=\[?0.95.*too large") as caught:
        kind(fragile).run({"theta": np.array([0.1, 0.2, 0.95, 0.99])}, 1, 10)
    assert isinstance(caught.value.__cause__, ArithmeticError)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.row, copy.inputs["theta"]) == (12, 0.95)


@pytest.mark.parametrize("kind", [as_simulator, simulator])
def test_changing_shape_is_refused(kind):
    with pytest.raises(ValueError, match=r"shape \(1,\) at row 2, after shape \(3,\)"):
        kind(lambda rng, n: np.zeros(n)).run({"n": np.array([3, 3, 1])}, 1, 0)


@every_kind
@pytest.mark.parametrize("result", [None, "1.5", 1j])
def test_results_that_are_not_real_numbers_are_refused(kind, result):
    with pytest.raises(ValueError, match="must return real numbers"):
        kind(lambda rng, x: result).run({"x": np.zeros(2)}, 1, 0)


@pytest.mark.parametrize("result", [1.0, np.zeros(3), (1.0, 2.0)])
def test_batch_without_its_leading_axis_is_refused(result):
    with pytest.raises(ValueError, match="given 2 rows"):
        batched(lambda rng, x: result).run({"x": np.zeros(2)}, 1, 0)


@pytest.mark.parametrize("function", [3, lambda: 1, lambda rng, *x: 1, lambda rng, **x: 1])
def test_bad_signatures_are_refused(function):
    with pytest.raises(ValueError, match="a simulator"):
        as_simulator(function)


@pytest.mark.parametrize(
    "made", [decorated, simulator(noisy), as_simulator(functools.partial(noisy, sd=3.0))]
)
def test_pickle(made):
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(made))))
    inputs = {"mean": np.arange(20.0)}
    assert np.array_equal(copy.run(inputs, 1, 0), made.run(inputs, 1, 0))
