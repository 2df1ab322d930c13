"""Users' compiled simulators on Numba's CUDA target, against the CPU's results."""

import math

import numpy as np
import pytest

import abi_fast as abi

pytestmark = pytest.mark.cuda

LEVELS = np.array([0.5, 1.5, 4.0])
PRIOR = abi.Prior(p=abi.Beta(2, 2))


@pytest.fixture(autouse=True)
def numba_target(cupy, has_gpu, monkeypatch):
    if not has_gpu:
        from tests.cuda.emulator import numba_target

        numba_target.install(monkeypatch)


@pytest.fixture
def check_parity(monkeypatch):
    def check(model):
        expected = model.simulate(300, seed=1, device="cpu")
        monkeypatch.delattr("abi_fast.model.compiled.functions.simulate")
        found = model.simulate(300, seed=1, device="cuda")
        np.testing.assert_allclose(found.datasets.values, expected.datasets.values, rtol=1e-9)

    return check


def test_the_samplers_give_the_cpus_draws(check_parity):
    @abi.simulator
    def draws(rng, p):
        return (
            (rng.random(), rng.uniform(-p, 2), rng.normal(p, scale=2), rng.lognormal()),
            (rng.exponential(p), rng.gamma(3 * p), rng.beta(p, 2), rng.standard_t(3)),
            (rng.binomial(200, p), rng.poisson(30 * p), rng.integers(2, 9), rng.geometric(p)),
        )

    check_parity(abi.Model(PRIOR, draws))


def test_vectors_helpers_defaults_and_trials(check_parity):
    def step(rng, drift):
        return drift + rng.normal()

    @abi.simulator
    def walk(rng, drifts, level, *, limit=50):
        position, steps = 0.0, 0
        while abs(position) < LEVELS[level] and steps < limit:
            position += step(rng, drifts[steps % 2])
            steps += 1
        return math.sin(position), np.sqrt(np.abs(position)) * np.exp(-steps), steps

    prior = abi.Prior(drifts=abi.Normal(0, 1, size=2), level=abi.Categorical([0, 1, 2]))
    check_parity(abi.Model(prior, walk, trials=(1, 3)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, p: rng.normal(0, 0.9 - p), "scale < 0"),
        (lambda rng, p: LEVELS[int(p > 0.9) * 3], "IndexError"),
    ],
)
def test_an_exception_reaches_the_user_with_its_row(function, message, caplog):
    row = (PRIOR.sample(300, seed=1) > 0.9).argmax()
    with pytest.raises(abi.SimulationError, match=f"row {row} .*{message}"):
        abi.Model(PRIOR, abi.simulator(function)).simulate(300, seed=1, device="cuda")
    assert not caplog.records


def test_one_that_allocates_runs_on_the_cpu_and_says_so(caplog):
    @abi.simulator
    def total(rng, p):
        return rng.normal(p, size=3).sum()

    found, expected = (abi.Model(PRIOR, total).simulate(9, 1, device=d) for d in ("cuda", "cpu"))
    np.testing.assert_array_equal(found.data, expected.data)
    assert caplog.text.count("total runs on the CPU") == 1
