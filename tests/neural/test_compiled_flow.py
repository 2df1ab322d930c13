"""A flow inside users' Numba code gives what ``Flow`` gives."""

import gc
import pickle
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


def test_a_context_that_overflows_is_refused_as_by_the_flow():
    flow = abi.Flow(2, 3, layers=2, width=16, seed=1).fit(X, CONTEXT / 1e6, epochs=1)
    contexts = np.array([[0, 0, 0], [3e38, -3e38, 0]])
    for one in flow, flow.compiled():
        with pytest.raises(ValueError, match=r"(a row|row 1) .* overflows"):
            one.sample(contexts, 3, 1)
        with pytest.raises(ValueError, match=r"(a row|row 1) .* overflows"):
            one.log_prob(X[:2], contexts)


def test_a_pickle_holds_no_address_of_this_process(flow):
    compiled = flow.compiled()
    sent = pickle.dumps(compiled)
    assert compiled._density_kernel[:1].tobytes() not in sent
    np.testing.assert_array_equal(
        pickle.loads(sent).log_prob(X, CONTEXT), flow.log_prob(X, CONTEXT)
    )


def test_a_call_keeps_no_reference_and_python_may_pass_lists(flow):
    compiled = flow.compiled()
    before = sys.getrefcount(compiled._weights)
    assert compiled.log_prob(X.tolist(), CONTEXT.tolist())[0] == flow.log_prob(X, CONTEXT)[0]
    after = sys.getrefcount(compiled._weights)
    assert after == before
