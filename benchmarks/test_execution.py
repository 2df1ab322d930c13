"""Simulation on a Dask cluster, and methods on a store that is larger than their memory."""

import shutil
import subprocess
import sys
import time

import pytest
from distributed import Client, LocalCluster, SchedulerPlugin

import abi_fast as abi
from benchmarks import ROOT, capped

WORKERS = 8
PRIOR = abi.Prior(mean=abi.Normal(0, 1))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        # Every worker imports the library, and has run a model, before anything is timed.
        client.run(lambda: len(abi.Model(PRIOR, lambda rng, mean: mean).simulate(1)))
        yield client


def sleeping(seconds):
    def simulator(rng, mean):
        time.sleep(seconds)
        return rng.normal(mean)

    return simulator


def seconds_of(job, *arguments, **options):
    began = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - began


@pytest.mark.parametrize("method", ["simulate", "rejection", "smc_abc"])
def test_dask_speed_up(client, compare, method):
    model, count = abi.Model(PRIOR, sleeping(0.01)), 8_000
    alone = min(seconds_of(model.simulate, 100) for _ in range(2)) / 100
    options = {"seed": 1, "executor": client}
    jobs = {
        "simulate": lambda n: model.simulate(n, **options),
        "rejection": lambda n: abi.rejection(model, 1, simulations=n, keep=100, **options),
        "smc_abc": lambda n: abi.smc_abc(model, 1, simulations=n, **options),
    }
    jobs[method](500)  # For its imports.
    speed_up = count * alone / seconds_of(jobs[method], count)
    measure = f"{method} on {WORKERS} Dask workers, {count:,} simulations of 10 ms"
    compare(measure, speed_up, "linear", WORKERS, unit="speed-up", target=0.9)


class Load(SchedulerPlugin):
    """How many tasks the scheduler has run, and the most that it has held at once."""

    name, tasks, most_held = "load", 0, 0

    async def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *arguments, **options):
        self.tasks += finish == "memory"
        self.most_held = max(self.most_held, len(self.scheduler.tasks))


def test_scheduler_load(client, compare):
    # At 10 ms the largest would take hours. These take 10 µs.
    model = abi.Model(PRIOR, abi.batched(sleeping(1e-3), size=100))

    def load(count):
        client.register_plugin(Load())
        began = client.run_on_scheduler(time.thread_time)
        model.simulate(count, seed=1, executor=client)
        seconds = client.run_on_scheduler(time.thread_time) - began
        counted = client.cluster.scheduler.plugins[Load.name]
        client.unregister_scheduler_plugin(Load.name)
        return 1e6 * seconds / count, 1e6 * counted.tasks / count, counted.most_held

    small = load(10**4)
    for power in 5, 6, 7:
        found = load(10**power)
        names = {"time": "µs a simulation", "tasks": "a million", "most tasks held": "tasks"}
        for (name, unit), ours, theirs in zip(names.items(), found, small, strict=True):
            # What is held is bounded by the workers, and a short run may not reach that bound.
            target = None if unit == "tasks" else 1
            measure = f"Scheduler's {name}, 1e{power} simulations"
            compare(measure, ours, "1e4", theirs, unit=unit, target=target, lower_is_better=True)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    capped.make_model().simulate(capped.ROWS, seed=1, store=folder)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("method", capped.METHODS)
def test_under_a_memory_cap(store, compare, method):
    command = [sys.executable, "-m", "benchmarks.capped", method, store]
    peak, _, *moments = map(float, subprocess.check_output(command, cwd=ROOT).split())
    assert moments == pytest.approx(capped.EXACT, abs=0.04)
    size = capped.bytes_in(store) / 1e6
    measure = f"Peak memory of {method} on a store of {size:,.0f} MB"
    compare(measure, peak / 1e6, "the cap", size / 4, unit="MB", target=1, lower_is_better=True)
