"""Rejection and SMC-ABC through the public calls, against Numba loops, pyABC and memory."""

import math
import subprocess
import sys

import numba
import numpy as np
import pytest

import abi_fast as abi
from abi_fast.abc.results import resampled
from benchmarks import ROOT, peers
from benchmarks.sbibm import references
from benchmarks.sbibm.c2st import fold_accuracy

SIMULATIONS = 50_000_000
LOOP_SIMULATIONS = 8_000_000
PARTS = 16
EPSILON = 0.02


@abi.simulator
def two_moons(rng, a, b):
    angle, radius = rng.uniform(-math.pi / 2, math.pi / 2), rng.normal(0.1, 0.01)
    x = radius * math.cos(angle) + 0.25 - abs(a + b) / math.sqrt(2)
    return x, radius * math.sin(angle) + (b - a) / math.sqrt(2)


@abi.simulator
def coin(rng, p):
    return rng.binomial(10, p)


# Within compiled code, np.random is Numba's own generator, with a state for each thread.
@numba.njit(parallel=True, fastmath=True)
def two_moons_loop(rows):
    kept, counts = np.empty((PARTS, rows // 100, 2)), np.zeros(PARTS, np.int64)
    for part in numba.prange(PARTS):
        count = 0
        for _ in range(rows):
            a, b = np.random.uniform(-1, 1), np.random.uniform(-1, 1)  # noqa: NPY002
            angle = np.random.uniform(-math.pi / 2, math.pi / 2)  # noqa: NPY002
            radius = np.random.normal(0.1, 0.01)  # noqa: NPY002
            x = radius * math.cos(angle) + 0.25 - abs(a + b) / math.sqrt(2)
            y = radius * math.sin(angle) + (b - a) / math.sqrt(2)
            if x * x + y * y <= EPSILON**2:
                kept[part, count, 0], kept[part, count, 1] = a, b
                count += 1
        counts[part] = count
    return kept, counts


@numba.njit(parallel=True, fastmath=True)
def coin_loop(rows):
    kept, counts = np.empty((PARTS, rows // 8)), np.zeros(PARTS, np.int64)
    for part in numba.prange(PARTS):
        count = 0
        for _ in range(rows):
            p = np.random.random()  # noqa: NPY002
            if np.random.binomial(10, p) == 7:  # noqa: NPY002
                kept[part, count] = p
                count += 1
        counts[part] = count
    return kept, counts


@numba.njit(parallel=True, fastmath=True)
def read_all(values):
    total = values.dtype.type(0)
    for index in numba.prange(len(values)):
        total += values[index]
    return total


BOX = abi.Prior(a=abi.Uniform(-1, 1), b=abi.Uniform(-1, 1))
MODELS = {
    ("two moons", "built-in"): abi.models.two_moons(),
    ("two moons", "compiled"): abi.Model(BOX, two_moons),
    ("coin", "built-in"): abi.models.beta_binomial(),
    ("coin", "compiled"): abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin),
}
PROBLEMS = {"two moons": ([0, 0], EPSILON, two_moons_loop), "coin": (7, None, coin_loop)}


@pytest.mark.parametrize(("name", "kind"), MODELS)
def test_rejection_rate(name, kind, best_seconds, compare):
    model, (observed, epsilon, loop) = MODELS[name, kind], PROBLEMS[name]
    ours = best_seconds(
        lambda: abi.rejection(model, observed, simulations=SIMULATIONS, epsilon=epsilon)
    )
    theirs = peers.best_seconds(lambda: loop(LOOP_SIMULATIONS // PARTS))
    compare(
        f"Rejection, {kind} {name}",
        SIMULATIONS / ours,
        "prange loop",
        LOOP_SIMULATIONS / theirs,
        unit="simulations/s",
        target=8 if kind == "built-in" else 1.5,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nearest_in_a_table(dtype, best_seconds, compare):
    rng, prior = np.random.default_rng(1), abi.Prior(theta=abi.Normal(0, 1, size=2))
    data = rng.random((10_000_000, 20), dtype)
    table = abi.Simulations(prior, prior.sample(len(data), seed=1), data)
    ours = best_seconds(lambda: abi.rejection(table, np.full(20, 0.5), keep=1_000), rounds=5)
    theirs = peers.best_seconds(lambda: read_all(data.ravel()), rounds=5)
    measure, size = f"Nearest 1,000 of 10 million x 20, {dtype}", data.nbytes / 1e9
    compare(measure, size / ours, "a parallel sum", size / theirs, unit="GB/s", target=0.5)


def test_smc_against_pyabc(best_seconds, compare):
    observed, particles = references.observation("two_moons", 1), 1_000
    theirs = peers.call(
        "pyabc_smc.two_moons", observed=observed, simulations=50_000, particles=particles
    )
    options = {"simulations": theirs["simulations"], "particles": particles, "seed": 1}
    model = MODELS["two moons", "compiled"]
    seconds = best_seconds(lambda: abi.smc_abc(model, observed, **options))
    measure = f"SMC-ABC, two moons, {particles:,} particles"
    compare(
        measure, seconds, "pyABC", theirs["seconds"], unit="s", target=200, lower_is_better=True
    )

    rows = resampled(theirs["weights"], particles, np.random.default_rng(1))
    reference = references.reference("two_moons", 1)[:particles]
    ours, peer = (
        np.mean([fold_accuracy(reference, draws, fold, "numba") for fold in range(5)])
        for draws in (
            np.asarray(abi.smc_abc(model, observed, **options)),
            theirs["particles"][rows],
        )
    )
    compare(
        f"{measure}, C2ST", ours, "pyABC", peer, unit="accuracy", target=1, lower_is_better=True
    )


def test_smc_is_linear_in_particles(best_seconds, compare):
    def run(particles):
        model = MODELS["two moons", "compiled"]
        abi.smc_abc(model, [0, 0], simulations=50 * particles, particles=particles, seed=1)

    large, small = best_seconds(lambda: run(100_000), 1), peers.best_seconds(lambda: run(10_000))
    rates = 100_000 / large, "10,000 particles", 10_000 / small
    compare("SMC-ABC, 100,000 particles", *rates, unit="particles/s", target=0.7)


def test_rejection_memory(compare):
    def peak(job):
        command = [sys.executable, "-m", "benchmarks.memory", job]
        return int(subprocess.check_output(command, cwd=ROOT)) / 1e6

    peaks = peak("long_rejection"), "1e6 simulations", peak("rejection")
    compare("Memory of 1e9 simulations", *peaks, unit="MB", target=0.95, lower_is_better=True)
