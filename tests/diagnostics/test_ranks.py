import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from abi_fast.diagnostics import ranks


@given(st.integers(1, 40), st.integers(2, 900), st.integers(1, 6), st.integers(0, 99))
def test_a_placement_matches_its_plain_definition(datasets, draws, size, seed):
    rng = np.random.default_rng(seed)
    truth, references = rng.normal(size=(2, datasets, size))
    values, units = rng.normal(size=(datasets, draws, size)), rng.uniform(0.1, 9, size)
    found = ranks.Placement.of(truth, values, references, units, rng)

    np.testing.assert_array_equal(found.ranks * (draws + 1) // 1, (values < truth[:, None]).sum(1))
    own = np.linalg.norm((truth - references) / units, axis=-1)
    others = np.linalg.norm((values - references[:, None]) / units, axis=-1)
    np.testing.assert_array_equal(found.tarp_ranks * (draws + 1) // 1, (own > others.T).sum(0))
    np.testing.assert_allclose(found.means, values.mean(axis=1), atol=1e-12)
    np.testing.assert_allclose(found.sds, values.std(axis=1, ddof=1), atol=1e-7)


def test_ties_leave_ranks_uniform():
    rng = np.random.default_rng(1)
    values = rng.binomial(1, 0.2, (5_000, 11))
    found = ranks.rank_of_zero(values[:, 1:] - values[:, :1], rng)
    test = stats.kstest(found, "uniform")
    assert test.pvalue > 0.01
    assert ranks.distance_from_uniform(found[:, None]) == pytest.approx([test.statistic])


@pytest.mark.parametrize("count", [50, 1_000])
def test_the_band_holds_whole_curves_as_often_as_stated(count):
    levels = np.linspace(0, 1, 101)
    low, high = ranks.simultaneous_band(count, levels)
    curves = ranks.ecdf(np.random.default_rng(1).random((count, 2_000)), levels).T
    assert ((curves >= low) & (curves <= high)).all(axis=1).mean() == pytest.approx(0.95, abs=0.02)
