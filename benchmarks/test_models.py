"""The ready models against ssm-simulators, and against the same models in NumPy and Numba."""

import numpy as np
import pytest

import abi_fast as abi
from abi_fast import _native
from benchmarks import peers
from benchmarks.sbibm import simulators


@pytest.fixture
def one_thread():
    before = _native.thread_count()
    abi.set_threads(1)
    yield
    abi.set_threads(before)


@abi.simulator
def own_ddm(rng, drift, boundary_separation, relative_start, non_decision_time):
    return abi.models.ddm_trial(rng, drift, boundary_separation, relative_start, non_decision_time)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize(("name", "target"), [("ddm", 15), ("ddm_trial", None)])
def test_diffusion_trials(best_seconds, compare, name, target):
    datasets, trials = 4000, 250
    model = abi.models.ddm(trials)
    if name == "ddm_trial":
        model = abi.Model(model.prior, own_ddm, trials=trials)
    ours = datasets * trials / best_seconds(lambda: model.simulate(datasets, seed=1))
    parameters = model.prior.sample(200, seed=1)
    theirs = peers.call("ssm_simulators.ddm", cores=1, parameters=parameters, trials=trials)["rate"]
    compare(f"{name}, one thread", ours, "ssm-simulators", theirs, unit="trials/s", target=target)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize(
    ("name", "rows"),
    [("two_moons", 10**6), ("slcp", 10**6), ("sir", 10**5), ("lotka_volterra", 10**5)],
)
def test_table_of_simulations(best_seconds, compare, name, rows):
    model, rng = getattr(abi.models, name)(), np.random.default_rng(1)
    ours = rows / best_seconds(lambda: model.simulate(rows, seed=1))
    parameters = model.prior.sample(rows // 20, seed=1)
    plain = getattr(simulators, name)
    theirs = len(parameters) / peers.best_seconds(lambda: plain(rng, parameters))
    compare(f"{name}, one thread", ours, "NumPy or Numba", theirs, unit="rows/s")
