import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abi_fast as abi


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-20, 0), (1, 1e9)])
def test_reaches_the_best_possible_accuracy_in_any_units(unit, offset):
    first, second = normal(1, 3_000, 2), normal(2, 3_000, 2) + np.array([1, 0])
    score = abi.c2st(offset + unit * first, offset + unit * second, seed=1, folds=2)
    assert score == pytest.approx(stats.norm.cdf(0.5), abs=0.025)


def test_like_sets_score_a_half_whatever_their_sizes():
    assert abi.c2st(normal(1, 901), normal(2, 9_000), seed=1) == pytest.approx(0.5, abs=0.03)


def test_a_stray_draw_or_a_constant_column_hides_nothing():
    first, second = np.c_[normal(1, 500), np.ones(500)], np.c_[normal(2, 500) + 8, np.ones(500)]
    first[0, 0] = 1e12
    assert abi.c2st(first, second, seed=1, folds=1) > 0.98


def test_columns_are_matched_by_name():
    prior = abi.Prior(a=abi.Normal(0, 1), b=abi.Normal(50, 1))
    first, second = (abi.Draws(prior, prior.sample(300, seed)) for seed in (1, 2))
    score = abi.c2st(first, second, seed=1, folds=1)
    swapped = pd.DataFrame({"b": second["b"], "a": second["a"]})
    assert abi.c2st(first, swapped, seed=1, folds=1) == score < 0.65
    assert abi.c2st(first.to_pandas(), swapped, seed=1, folds=1) == score


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.ones((50, 3)), "same d"),
        (np.ones((5, 2)), "20 draws"),
        (np.full((50, 2), np.nan), "finite"),
    ],
)
def test_refuses_what_cannot_be_compared(second, message):
    with pytest.raises(ValueError, match=message):
        abi.c2st(normal(1, 50, 2), second)
