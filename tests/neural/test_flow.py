import pickle

import numpy as np
import pytest
from scipy import stats

import abi_fast as abi


def banana(rows, seed=1):
    """Far from unit scale, as a user's columns are."""
    rng = np.random.default_rng(seed)
    context = rng.normal(500, 100, (rows, 1))
    first = rng.normal((context[:, 0] - 500) / 100, 1)
    second = rng.normal(first**2, 0.5)
    exact = stats.norm.logpdf(first, (context[:, 0] - 500) / 100)
    exact += stats.norm.logpdf(second, first**2, 0.5) - np.log(50)
    return np.column_stack([first, 50 * second + 1_000]), context, exact


@pytest.fixture(scope="module")
def flow():
    x, context, _ = banana(8_000)
    return abi.Flow(2, 1, layers=4, width=24, seed=1).fit(x, context, epochs=30)


def test_it_learns_a_curved_density(flow):
    x, context, exact = banana(5_000, seed=2)
    assert -0.01 < np.mean(exact - flow.log_prob(x, context)) < 0.04
    assert len(flow.history) == 30
    assert flow.history[-1] == pytest.approx(-exact.mean(), abs=0.08)


def test_draws_follow_their_own_context(flow):
    draws = flow.sample([[400], [600]], draws=20_000, seed=1)
    assert (draws.shape, draws.dtype) == ((2, 20_000, 2), np.float32)
    np.testing.assert_allclose(draws[..., 0].mean(axis=1), [-1, 1], atol=0.08)
    assert np.std((draws[..., 1] - 1_000) / 50 - draws[..., 0] ** 2) == pytest.approx(0.5, rel=0.1)


def test_a_new_flow_draws_independent_standard_normals(backend):
    draws = abi.Flow(3, layers=2, width=4, seed=1).sample(draws=50_000, seed=1)[0]
    assert stats.kstest(draws.ravel(), "norm").pvalue > 1e-3
    np.testing.assert_allclose(
        np.corrcoef(np.hstack([draws[1:], draws[:-1]]).T), np.eye(6), atol=0.02
    )


def test_fewer_draws_and_rows_are_a_prefix(flow):
    context = banana(40)[1]
    many = flow.sample(context, draws=300, seed=5)
    np.testing.assert_array_equal(flow.sample(context[:3], draws=7, seed=5), many[:3, :7])


def test_results_do_not_depend_on_the_size_of_a_native_call(flow, backend, monkeypatch):
    x, context, _ = banana(700)

    def results():
        fitted = abi.Flow(2, 1, 2, 8, seed=1).fit(x, context, epochs=2)
        return (
            flow.sample(context[:3], 600, seed=1),
            flow.log_prob(x, context[:1]),
            fitted.log_prob(x, context),
        )

    whole = results()
    monkeypatch.setattr(backend, "work_per_call", 1)
    for pieces, expected in zip(results(), whole, strict=True):
        np.testing.assert_array_equal(pieces, expected)


@pytest.mark.parametrize("batch_size", [1, 7, 100, 5_000])
def test_an_epoch_sees_each_row_once(batch_size):
    x = np.random.default_rng(1).standard_t(3, (333, 1))
    flow = abi.Flow(1, layers=1, width=4, seed=1)
    flow.fit(x, epochs=1, batch_size=batch_size, learning_rate=1e-20)
    assert flow.history[0] == pytest.approx(-flow.log_prob(x).mean(), rel=1e-5)


def test_any_layout_and_dtype_gives_the_same_bits(flow):
    x, context, _ = banana(50)
    expected = flow.log_prob(x, context.round())
    np.testing.assert_array_equal(
        flow.log_prob(np.asfortranarray(x), context.round().astype(int)), expected
    )
    np.testing.assert_array_equal(
        flow.log_prob(x[::-1], context.round()[::-1].tolist())[::-1], expected
    )
    assert flow.log_prob(x[:0], context[:0]).shape == (0,)


def test_it_survives_a_file_and_a_pickle(flow, tmp_path):
    x, context, _ = banana(50)
    flow.save(tmp_path / "flow")
    for copy in abi.load(tmp_path / "flow"), pickle.loads(pickle.dumps(flow)):
        np.testing.assert_array_equal(copy.log_prob(x, context), flow.log_prob(x, context))
        assert copy.history == flow.history


def test_n_weights_leaves_out_padding():
    assert abi.Flow(2, 3, layers=2, width=5, depth=2).n_weights == 2 * (5 * 5 + 6 * 5 + 6 * 27)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda flow: flow.log_prob([[1, 2, 3]], [[1]]), r"shape \(rows, 2\)"),
        (lambda flow: flow.log_prob([[1, 2], [np.nan, 0]], [[1]]), "row 1, column 0"),
        (lambda flow: flow.sample([[1e300]]), "context is not a finite"),
        (lambda flow: flow.log_prob(np.ones((3, 2)), np.ones((2, 1))), "3 rows"),
        (lambda flow: flow.fit(np.ones((3, 2)), np.ones((1, 1))), "3 rows"),
        (lambda flow: flow.sample(), "needs a context"),
        (lambda flow: flow.sample([[1]], draws=0), "draws"),
        (lambda flow: flow.sample(np.ones((1_000, 1)), draws=10**9), "memory"),
        (lambda flow: abi.Flow(2, 1, layers=1), "at least 2"),
        (lambda flow: abi.Flow(2, 1, width=4_096, depth=50), "limit"),
    ],
)
def test_bad_input_is_refused(flow, call, message):
    with pytest.raises(ValueError, match=message):
        call(flow)
