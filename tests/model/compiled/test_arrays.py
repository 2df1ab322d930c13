"""``size=``, broadcasting, and the methods that take or give arrays."""

import numpy as np
import pytest
from scipy import stats

from abi_fast.model.simulators import SimulationError, simulator

ROWS = 40_000


def run(function, rows=ROWS, **inputs):
    columns = {name: np.broadcast_to(x, (rows, *np.shape(x))) for name, x in inputs.items()}
    return simulator(function).run(columns, 11, 0, rows=np.arange(rows))


def assert_frequencies(draws, expected):
    outcomes, counts = np.unique(draws.reshape(len(draws), -1), axis=0, return_counts=True)
    assert [tuple(outcome) for outcome in outcomes] == [tuple(np.ravel(key)) for key in expected]
    assert stats.chisquare(counts, np.array([*expected.values()]) * len(draws)).pvalue > 1e-3


def assert_refused(function, message, **inputs):
    with pytest.raises(SimulationError, match=message):
        run(function, 1, **inputs)


def test_size_keywords_and_broadcasting():
    def grids(rng, column, row):
        return (
            rng.normal(column, scale=row),
            rng.normal(scale=2, size=(2, 3)),
            rng.poisson((1, 20, 3.5), (2, 3)),
            rng.integers(3, size=(2, 3), endpoint=True),
        )

    column, row = [[10.0], [20.0]], [1.0, 2.0, 3.0]
    draws = run(grids, column=column, row=row)
    means = np.broadcast_arrays(column, 0, [1, 20, 3.5], 1.5)
    variances = np.broadcast_arrays(np.square([row, row]), 4, [1, 20, 3.5], 1.25)
    np.testing.assert_allclose(draws.mean(axis=0), means, atol=0.07)
    np.testing.assert_allclose(draws.var(axis=0), variances, rtol=0.04)


def test_mismatched_shapes_and_negative_sizes_are_refused():
    def sized(rng, n):
        return rng.normal([1.0, 2.0], 1, n)

    assert run(sized, 1, n=2).shape == (1, 2)
    assert_refused(sized, "broadcast", n=3)
    assert_refused(sized, "negative", n=-1)


def test_choice_of_one():
    def choose(rng, p):
        return (
            rng.choice(3),
            rng.choice(3, p=p),
            rng.choice([-1, 1]),
            rng.choice((2, 4.5), p=[0.2, 0.8]),
        )

    draws = run(choose, p=[0.3, 0.0, 0.7])
    assert_frequencies(draws[:, 0], dict.fromkeys(range(3), 1 / 3))
    assert_frequencies(draws[:, 1], {0: 0.3, 2: 0.7})
    assert_frequencies(draws[:, 2], {-1: 0.5, 1: 0.5})
    assert_frequencies(draws[:, 3], {2: 0.2, 4.5: 0.8})
    assert_refused(choose, "sum to 1", p=[0.3, 0.3, 0.3])
    assert_refused(choose, "negative", p=[-0.5, 0.5, 1.0])


def test_choice_of_many():
    def choose(rng, p, replace):
        return rng.choice(3, 2, replace, p), rng.choice(p, size=2, replace=replace)

    p = [0.2, 0.3, 0.5]
    pairs = [(i, j) for i in range(3) for j in range(3)]
    draws = run(choose, p=p, replace=1)
    assert_frequencies(draws[:, 0], {(i, j): p[i] * p[j] for i, j in pairs})
    assert_frequencies(draws[:, 1], {(p[i], p[j]): 1 / 9 for i, j in pairs})
    draws = run(choose, p=p, replace=0)
    assert_frequencies(draws[:, 0], {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in pairs if i != j})
    assert_frequencies(draws[:, 1], {(p[i], p[j]): 1 / 6 for i, j in pairs if i != j})
    assert_refused(choose, "fewer non-zero", p=[0.0, 1.0, 0.0], replace=0)


def test_permutation_and_shuffle():
    def reorder(rng, table):
        rng.shuffle(table)
        return rng.permutation(3), table[:, 0], table[:, 1]

    draws = run(reorder, table=[[0.0, 10.0], [1.0, 11.0], [2.0, 12.0]])
    orders = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
    assert_frequencies(draws[:, 0], dict.fromkeys(orders, 1 / 6))
    assert_frequencies(draws[:, 1], dict.fromkeys(orders, 1 / 6))
    np.testing.assert_array_equal(draws[:, 2], draws[:, 1] + 10)


def test_multinomial():
    def count(rng, p):
        return rng.multinomial(3, p)

    p = [0.2, 0.5, 0.3]
    outcomes = [(i, j, 3 - i - j) for i in range(4) for j in range(4 - i)]
    assert_frequencies(run(count, p=p), {x: stats.multinomial.pmf(x, 3, p) for x in outcomes})
    assert_refused(count, "pvals", p=[0.7, 0.7, 0.0])


def test_dirichlet():
    def shares(rng, alpha):
        return rng.dirichlet(alpha, size=2)

    draws = run(shares, alpha=[0.3, 0.0, 4.0])
    assert stats.kstest(draws[:, :, 0].ravel(), stats.beta(0.3, 4).cdf).pvalue > 1e-3
    assert not draws[:, :, 1].any()
    corners = run(shares, alpha=[1e-300, 1e-300, 2e-300])[:, 0]
    assert_frequencies(corners, {(0, 0, 1): 0.5, (0, 1, 0): 0.25, (1, 0, 0): 0.25})
    assert_refused(shares, "alpha < 0", alpha=[1.0, -1.0, 1.0])


def test_multivariate_normal_with_singular_and_unevenly_scaled_covariance():
    def normal(rng, a, b, c):
        return rng.multivariate_normal([1.0, 0.0], [[a, b], [b, c]])

    draws = run(normal, a=4.0, b=-1e-10, c=1e-20)
    np.testing.assert_allclose(np.cov(draws.T), [[4, -1e-10], [-1e-10, 1e-20]], rtol=0.04)
    draws = run(normal, a=0.1, b=0.3, c=0.9)
    np.testing.assert_allclose(draws[:, 1], 3 * (draws[:, 0] - 1), atol=1e-12)
    assert draws[:, 1].var() == pytest.approx(0.9, rel=0.04)
    assert_refused(normal, "positive-semidefinite", a=1.0, b=2.0, c=1.0)
