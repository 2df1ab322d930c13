"""What a host program pays: a cold start, one row's density, and sharing its cores."""

import multiprocessing
import os
import subprocess
import sys
import time

import numba
import numpy as np
import pytest

import abi_fast as abi
from abi_fast.backends import cpu_backend
from benchmarks import peers

CALLS = 200


@pytest.fixture(scope="module")
def table():
    return abi.models.two_moons().simulate(10_000, seed=1)


@pytest.fixture(scope="module")
def posterior(table):
    return abi.npe(table, seed=1)


def test_cold_start(posterior, tmp_path, best_seconds, compare):
    posterior.save(tmp_path / "saved.abi")
    # Both have their byte code cached, as after an installation by pip.
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

    def process(python, script):
        return lambda: subprocess.run(
            [python, "-c", script], cwd=tmp_path, env=settings, check=True
        )

    script = "import abi_fast; abi_fast.load('saved.abi').sample([0, 0])"
    ours = best_seconds(process(sys.executable, script), rounds=5)
    theirs = peers.best_seconds(process(peers.PYTHON.absolute(), "import sbi.inference"))
    measure = "A new process: import, load, sample"
    compare(
        measure, ours, "import sbi.inference", theirs, unit="s", target=10, lower_is_better=True
    )


@numba.njit
def _repeat_natively(flow, x, context):
    for _ in range(CALLS):
        flow.log_prob(x, context)


def _arithmetic_seconds(members):
    """Of one row through these flows, called from compiled code on one thread."""
    from abi_fast.neural.compiled_flow import CompiledFlow

    total = 0
    for shape, weights in members:
        arguments = CompiledFlow(shape, weights), np.ones(shape.features), np.ones(shape.context)
        total += peers.best_seconds(lambda a=arguments: _repeat_natively(*a), 20) / CALLS
    return total


@pytest.mark.parametrize("name", ["Flow", "Posterior", "Likelihood"])
def test_one_row(name, table, request, best_seconds, compare):
    parameters, observed = table.parameters[:1], table.data[0]
    if name == "Flow":
        trained = abi.Flow(2, 2, seed=1).fit(table.parameters, table.data, epochs=2)
        members, observed = trained._on(cpu_backend()).members(), observed[None]
    elif name == "Posterior":
        trained = request.getfixturevalue("posterior")
        members = trained._mixture.members
    else:
        trained = abi.nle(table, seed=1)
        members = trained._mixtures["real"].members

    def calls():
        for _ in range(CALLS):
            trained.log_prob(parameters, observed)

    # One thread, as the arithmetic is measured on, so that a second cannot hide any of the cost.
    threads = abi._native.thread_count()
    abi.set_threads(1)
    each, arithmetic = best_seconds(calls, 20) / CALLS * 1e6, _arithmetic_seconds(members) * 1e6
    abi.set_threads(threads)
    measure = f"{name}.log_prob of one row"
    compare(measure, each, "its arithmetic", arithmetic, unit="µs", lower_is_better=True)
    beyond = f"{measure}, beyond its arithmetic", each - arithmetic
    compare(*beyond, "the allowance", 30, unit="µs", target=1, lower_is_better=True)


def _train_flow():
    x = np.random.default_rng(1).normal(size=(50_000, 4))
    abi.Flow(2, 2, seed=1).fit(x[:, :2], x[:, 2:], epochs=10)


def _train_posterior():
    abi.npe(abi.models.two_moons(), 5_000, seed=1, epochs=30).sample([0, 0], draws=10**6)


def _work(job, cores, barrier, seconds):
    os.sched_setaffinity(0, cores)
    barrier.wait()
    began = time.perf_counter()
    job()
    seconds.put(time.perf_counter() - began)


def _slowest_of(count, job):
    spawn, cores = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))[:2]
    arguments = job, cores, spawn.Barrier(count), spawn.Queue()
    processes = [spawn.Process(target=_work, args=arguments) for _ in range(count)]
    for process in processes:
        process.start()
    seconds = [arguments[-1].get(timeout=300) for _ in processes]
    for process in processes:
        process.join()
    return max(seconds)


@pytest.mark.parametrize(("name", "job"), [("Flow.fit", _train_flow), ("npe", _train_posterior)])
def test_four_processes_on_two_cores(name, job, compare):
    fair = 4 * min(_slowest_of(1, job) for _ in range(2))
    measure, ours = f"{name} in each of 4 processes on 2 cores", _slowest_of(4, job)
    compare(measure, ours, "4 times one alone", fair, unit="s", target=0.77, lower_is_better=True)
