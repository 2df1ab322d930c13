import numpy as np
import pytest

from abi_fast.diagnostics.typicality import Typicality


def ring(rng, n):
    angles = rng.uniform(0, 2 * np.pi, n)
    return np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.05, (n, 2))


def twins(columns):
    """Standard normal columns, of which the first two are nearly equal."""

    def draw(rng, n):
        table = rng.normal(size=(n, columns))
        table[:, 1] = table[:, 0] + 0.03 * table[:, 1]
        return table

    return draw


def fitted(draw, rows=9_000, weigh=None):
    rng = np.random.default_rng(1)
    table = draw(rng, rows).astype(np.float32)
    return Typicality.fit(table.__getitem__, np.arange(rows), weigh and weigh(table), rng)


def fresh(draw, rows=10_000):
    return draw(np.random.default_rng(2), rows).astype(np.float32)


@pytest.mark.parametrize(
    "draw",
    [
        ring,
        twins(5),
        twins(300),
        lambda rng, n: rng.standard_cauchy((n, 3)).clip(-1e4, 1e4),
        lambda rng, n: np.c_[rng.normal(size=n), rng.poisson(1, n), np.zeros(n)],
    ],
)
def test_false_alarms_come_at_the_stated_rate(draw):
    test, table = fitted(draw), fresh(draw)
    assert test.is_atypical(table).mean() == pytest.approx(0.01, abs=0.005)
    assert np.mean(test.p_values(table) <= 0.2) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("draw", "start"),
    [(ring, [0, 0]), (twins(5), [1, -1]), (twins(300), [1, -1]), (twins(300), [0, 0, 7])],
)
def test_catches_an_unusual_combination_or_one_unusual_column(draw, start):
    table = fresh(draw, 50)
    table[:, : len(start)] = start
    assert fitted(draw).is_atypical(table).all()


@pytest.mark.parametrize("values", [1, 2, 11, 40])
def test_equally_likely_counts_are_all_typical_alone_or_in_a_batch(values):
    test = fitted(lambda rng, n: rng.integers(values, size=(n, 1)) / values)
    table = (np.arange(values)[:, None] / values).astype(np.float32)
    assert not test.is_atypical(table).any()
    assert [test.p_values(row[None])[0] for row in table] == test.p_values(table).tolist()


def test_weights_make_the_rate_that_of_the_model():
    test = fitted(
        lambda rng, n: rng.normal(0, 2, (n, 1)), weigh=lambda x: np.exp(-3 / 8 * x[:, 0] ** 2)
    )
    table = fresh(lambda rng, n: rng.normal(size=(n, 1)))
    assert test.is_atypical(table).mean() == pytest.approx(0.01, abs=0.005)


@pytest.mark.parametrize("columns", [2, 30, 1_100])
def test_few_rows_give_no_false_certainty(columns):
    test = fitted(twins(columns), rows=50)
    assert test.p_values(np.full((1, columns), 100, np.float32)) == pytest.approx(1 / 35)
