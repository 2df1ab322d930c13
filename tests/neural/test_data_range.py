import numpy as np
import pytest

from abi_fast.neural.data_range import DataRange

SOURCES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "lognormal": lambda rng, size: rng.lognormal(0, 5, size),
    "rare counts": lambda rng, size: rng.poisson(0.05, size),
    "spiky counts": lambda rng, size: rng.negative_binomial(0.05, 0.02, size),
    "mostly zero": lambda rng, size: rng.exponential(size=size) * (rng.random(size) < 0.02),
    "scale mixture": lambda rng, size: rng.normal(size=size) * rng.standard_cauchy(size),
}


def fitted(values):
    return DataRange.fit(np.array_split(values, 3), np.median(values, axis=0), len(values))


@pytest.mark.parametrize("rows", [1_000, 10_000])
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_the_models_own_data_are_seldom_refused(source, rows):
    rng = np.random.default_rng(1)
    extent = fitted(source(rng, (rows, 10)).astype(float))
    assert extent.outside(source(rng, (200_000, 10))).any(axis=1).mean() < 1e-4


def test_far_values_are_refused_in_any_units():
    for offset, unit in (0, 1), (1e9, 1), (0, 1e-20):
        extent = fitted(np.random.default_rng(1).normal(offset, unit, (10_000, 1)))
        refused = extent.outside(offset + unit * np.array([[-30], [-5], [5], [30]]))
        assert refused.ravel().tolist() == [True, False, False, True]


def test_a_constant_is_matched_to_float32_precision():
    extent = fitted(np.full((100, 1), 0.1))
    assert extent.outside(np.array([[np.float32(0.1)], [0.1001]])).ravel().tolist() == [False, True]
