"""Users' compiled simulators against an expert's parallel Numba loop over the same inputs."""

import math
import timeit

import numba
import numpy as np
import pytest

import abi_fast as abi


def two_moons(rng, a, b):
    angle, radius = rng.uniform(-math.pi / 2, math.pi / 2), rng.normal(0.1, 0.01)
    x = radius * math.cos(angle) + 0.25 - abs(a + b) / math.sqrt(2)
    return x, radius * math.sin(angle) + (b - a) / math.sqrt(2)


def coins(rng, a, b):
    return rng.binomial(10, a), b


def epidemic(rng, a, b):
    susceptible, infected = 990, 10
    for _ in range(30):
        new = rng.binomial(susceptible, 1 - math.exp(-2 * a * infected / 1000))
        infected += new - rng.binomial(infected, b / 2)
        susceptible -= new
    return susceptible, infected


def random_walk(rng, a, b):
    position = 0.0
    for _ in range(100):
        position = rng.normal(a * position, b)
    return position, b


def overdispersed(rng, a, b):
    return rng.poisson(rng.gamma(0.5 + 5 * a, 10 * b)), b


def expert_loop(function):
    """The same code in a `prange` loop, with `np.random` for `rng`."""
    inner = numba.njit(function, inline="always", fastmath=True)

    @numba.njit(parallel=True, fastmath=True)
    def loop(a, b):
        data = np.empty((len(a), 2))
        for row in numba.prange(len(a)):
            data[row, 0], data[row, 1] = inner(np.random, a[row], b[row])
        return data

    return loop


@pytest.mark.parametrize(
    ("function", "rows", "target"),
    [
        (two_moons, 2**20, 1.5),
        (coins, 2**20, 1.5),
        (epidemic, 2**15, None),
        (random_walk, 2**15, None),
        (overdispersed, 2**19, None),
    ],
)
def test_compiled_simulator(best_seconds, compare, function, rows, target):
    a, b = np.random.default_rng(1).random((2, rows))
    simulator, loop = abi.simulator(function), expert_loop(function)
    ours = best_seconds(lambda: simulator.run({"a": a, "b": b}, 1, 0), rounds=7)
    theirs = min(timeit.repeat(lambda: loop(a, b), number=1, repeat=8))
    name = f"@simulator, {function.__name__}"
    compare(name, rows / ours, "prange loop", rows / theirs, unit="rows/s", target=target)
