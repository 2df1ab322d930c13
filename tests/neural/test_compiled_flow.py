"""A flow inside users' Numba code gives what ``Flow`` gives."""

import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import abi_fast as abi
from abi_fast.seeds import stream_key

RNG = np.random.default_rng(1)
CONTEXT = RNG.normal(size=(300, 3))
X = CONTEXT[:, :2] ** 2 + RNG.normal(size=(300, 2))


@pytest.fixture(scope="module")
def flow():
    return abi.Flow(2, 3, layers=2, width=16, seed=1).fit(X, CONTEXT, epochs=20)


@numba.njit(nogil=True)
def row_by_row(flow, x, context):
    result = np.empty(len(x), np.float32)
    for row in range(len(x)):
        result[row] = flow.log_prob(x[row], context[row])
    return result


def test_densities_are_the_flows_own_on_any_thread(flow):
    compiled, expected = flow.compiled(), flow.log_prob(X, CONTEXT)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: row_by_row(compiled, X, CONTEXT), range(8)):
            np.testing.assert_array_equal(found, expected)
    found = compiled.log_prob(np.asfortranarray(X), CONTEXT[0])
    np.testing.assert_array_equal(found, flow.log_prob(X, CONTEXT[:1]))


def test_draws_are_the_flows_own_for_the_same_stream(flow):
    compiled, key = flow.compiled(), np.uint64(stream_key(5, "noise"))
    expected = flow.sample(CONTEXT[:3], draws=70, seed=5)
    np.testing.assert_array_equal(compiled.sample(CONTEXT[:3], 70, key), expected)
    assert not np.isin(compiled.sample(CONTEXT[:3], 70, key + np.uint64(1)), expected).any()
    assert compiled.sample(CONTEXT[:0], 70, key).shape == (0, 70, 2)
    with pytest.raises(ValueError, match="draws must be"):
        compiled.sample(CONTEXT[:3], 0, key)


def test_compiled_code_keeps_a_captured_flow_alive_and_as_it_was():
    # Large enough that freeing its weights would unmap them.
    flow = abi.Flow(2, width=256, seed=1).fit(X, epochs=1)
    captured, expected = flow.compiled(), flow.log_prob(X[:1])[0]
    density = numba.njit(lambda x: captured.log_prob(x))
    assert density(X[0]) == expected
    flow.fit(X, epochs=1)
    captured = flow = None
    gc.collect()
    assert density(X[0]) == expected


@pytest.mark.parametrize(
    ("x", "context", "message"),
    [
        (CONTEXT, CONTEXT, "columns"),
        (X, X, "columns"),
        (X * np.nan, CONTEXT, "finite"),
        (X, CONTEXT * 1e60, "finite"),
    ],
)
def test_bad_rows_are_refused(flow, x, context, message):
    with pytest.raises(ValueError, match=message):
        row_by_row(flow.compiled(), x, context)


def test_another_process_finds_its_own_kernels(flow):
    script = (
        "import pickle, sys; flow, x, context = pickle.load(sys.stdin.buffer);"
        "print(flow.log_prob(x, context))"
    )
    sent = pickle.dumps((flow.compiled(), X[0], CONTEXT[0]))
    printed = subprocess.check_output([sys.executable, "-c", script], input=sent)
    assert float(printed) == flow.log_prob(X[:1], CONTEXT[:1])[0]
