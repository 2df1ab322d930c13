import math

import numpy as np
import pytest
from scipy import stats

from abi_fast.model.compiled.stream import random_bits
from abi_fast.model.simulators import simulator
from tests.reference.philox import MASK, philox


@simulator
def words(rng):
    a, b, c = random_bits(rng), random_bits(rng), random_bits(rng)
    low, half = np.uint64(MASK), np.uint64(32)
    return a & low, a >> half, b & low, b >> half, c & low, c >> half


def test_first_block_is_the_published_answer():
    block = words.run({}, 0, 0, rows=np.array([0]))[0, :4]
    assert block.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_words_match_the_reference_and_the_native_kernels(backend):
    key, first_row, rows, items = 0xFEDCBA9876543210, 2**32 - 3, 6, 50
    drawn = words.run({}, key, first_row, offsets=np.arange(rows + 1) * items)
    expected = [
        [word for block in (0, 1) for word in philox((block, item, row & MASK, row >> 32), key)][:6]
        for row in range(first_row, first_row + rows)
        for item in range(items)
    ]
    assert drawn.tolist() == expected
    native = backend.to_host(backend.random_words(key, rows, items, first_row))
    np.testing.assert_array_equal(drawn[:, 0], native.ravel())


def test_draws_within_a_row_are_independent_and_have_53_bits():
    mixed = simulator(lambda rng: (rng.normal(), rng.random(), rng.normal(), rng.normal()))
    draws = mixed.run({}, 3, 0, rows=np.arange(200_000))
    assert np.mean(draws[:, 1] * 2**53 % 2) == pytest.approx(0.5, abs=0.01)
    draws[:, [0, 2, 3]] = stats.norm.cdf(draws[:, [0, 2, 3]])
    assert stats.chisquare(np.histogramdd(draws, 8, [(0, 1)] * 4)[0].ravel()).pvalue > 1e-3


@simulator
def elementary(rng, x):
    return math.log(x), np.exp(x), math.sin(x), np.cos(x)


def test_elementary_functions_are_within_two_ulps_everywhere():
    rng = np.random.default_rng(1)
    x = np.concatenate(
        [
            np.ldexp(rng.uniform(-1, 1, 100_000), rng.integers(-1074, 1024, 100_000)),
            rng.uniform(-750, 750, 100_000),
            rng.normal(1, 0.3, 100_000),
            np.arange(700_000) * (math.pi / 2),
            [0.0, -0.0, 1, math.inf, -math.inf, math.nan, 5e-324, 709.78, 709.79, -745.1, -745.2],
        ]
    )
    computed = elementary.run({"x": x}, 0, 0)
    with np.errstate(all="ignore"):
        exact = np.stack([each(x) for each in (np.log, np.exp, np.sin, np.cos)], axis=1)
    ordinary = np.isfinite(exact) & (exact != 0)
    np.testing.assert_array_max_ulp(computed[ordinary], exact[ordinary], 2)
    np.testing.assert_array_equal(computed[~ordinary], exact[~ordinary])
    np.testing.assert_array_equal(np.signbit(computed[exact == 0]), np.signbit(exact[exact == 0]))


def two_moons(rng, a):
    angle, radius = rng.uniform(-math.pi / 2, math.pi / 2), rng.normal(0.1, 0.01)
    return np.array([radius * np.cos(angle) - abs(a), radius * np.sin(angle * 1e6) + math.exp(a)])


def coin(rng, a):
    return rng.binomial(10, a)


@pytest.mark.parametrize("function", [two_moons, coin])
def test_vectorised_rows_have_the_bits_of_single_rows_on_any_threads(function, set_threads):
    made, inputs = simulator(function), {"a": np.linspace(0, 1, 20_001)}
    assert " x double>" in made.entry(inputs).library.get_llvm_str().partition("vector.body:")[2]
    whole = made.run(inputs, 5, 0)
    for threads in (1, 7):
        set_threads(threads)
        np.testing.assert_array_equal(made.run(inputs, 5, 0), whole)
    for row in range(0, 20_001, 67):
        assert np.array_equal(made.run({"a": inputs["a"][row : row + 1]}, 5, row)[0], whole[row])
