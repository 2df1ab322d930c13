import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import abi_fast as abi
from tests.reference.model_zoo import MEAN, MODELS, assert_same_table

NOISE = 1.0
LOCK = threading.Lock()


def holds_a_lock(rng, mean):
    with LOCK:
        return reads_a_global(rng, mean)


def reads_a_global(rng, mean):
    return rng.normal(mean, NOISE)


@pytest.mark.parametrize("name", MODELS)
def test_the_same_bits_as_a_local_run(executor, name):
    model = MODELS[name]
    assert_same_table(model.simulate(301, seed=1, executor=executor), model.simulate(301, seed=1))


def test_given_values_and_lengths(processes):
    model, given = MODELS["trials"], {"mean": np.linspace(-1, 1, 100), "trials": 4, "sd": 1.5}
    found = model.simulate(100, seed=1, given=given, executor=processes)
    assert_same_table(found, model.simulate(100, seed=1, given=given))


def test_a_compiled_simulator(processes):
    model = abi.Model(MEAN, abi.simulator(reads_a_global))
    assert_same_table(model.simulate(500, seed=1, executor=processes), model.simulate(500, seed=1))


def test_closures_on_the_standard_process_pool():
    options = {"simulations": 2_100, "keep": 9, "seed": 1, "distance": lambda x, y: abs(x - y)}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = MODELS["plain"].simulate(50, seed=1, executor=pool)
        draws = abi.rejection(MODELS["plain"], 0.5, executor=pool, **options)
    assert (draws["mean"] == abi.rejection(MODELS["plain"], 0.5, **options)["mean"]).all()
    assert_same_table(found, MODELS["plain"].simulate(50, seed=1))


def test_workers_do_not_copy_a_generator():
    def uniform(rng, mean):
        return rng.random()

    values = abi.Model(MEAN, uniform).simulate(10_000, workers=4).data
    assert len(np.unique(values)) == 10_000


def test_nothing_is_simulated_in_this_process(dask):
    def process_id(rng, mean):
        time.sleep(0.01)
        return os.getpid()

    model = abi.Model(MEAN, process_id).using(dask)
    assert model.layout.shape == ()
    ids = set(model.simulate(60).data)
    assert len(ids) > 1
    assert os.getpid() not in ids


@pytest.mark.parametrize("simulator", [reads_a_global, holds_a_lock])
def test_a_global_is_sent_as_it_is_now(simulator, processes, monkeypatch):
    model = abi.Model(MEAN, simulator)
    for noise in 5.0, 0.1:
        monkeypatch.setattr(sys.modules[__name__], "NOISE", noise)
        found = model.simulate(20, seed=1, executor=processes)
        assert_same_table(found, model.simulate(20, seed=1))


def test_a_large_simulator_on_dask(dask):
    lookup = np.arange(50_000.0)
    model = abi.Model(MEAN, lambda rng, mean: rng.choice(lookup) + mean)
    assert_same_table(model.simulate(99, seed=1, executor=dask), model.simulate(99, seed=1))


class Unpicklable(Exception):
    def __init__(self, code, text):
        super().__init__(f"{code}: {text}")


@pytest.mark.parametrize(
    "error", [lambda: KeyError("diverged"), lambda: Unpicklable(7, "diverged")]
)
def test_an_exception_comes_back_with_its_row_and_parameters(executor, error):
    def fragile(rng, mean):
        if mean > 1.5:
            raise error()
        return mean

    means = MEAN.sample(500, seed=1)[:, 0]
    row = int((means > 1.5).argmax())
    with pytest.raises(abi.SimulationError, match=rf"row {row} .*diverged") as caught:
        abi.Model(MEAN, fragile).simulate(500, seed=1, executor=executor)
    assert (caught.value.row, caught.value.inputs) == (row, {"mean": means[row]})
    assert "diverged" in str(caught.value.__cause__)


def test_workers_that_disagree_on_the_shape(processes):
    model = abi.Model(MEAN, lambda rng, mean: np.zeros(2 + (mean > 0)))
    with pytest.raises(ValueError, match="after shape"):
        model.simulate(50, seed=1, executor=processes)


def test_a_dask_worker_killed_mid_run(dask, tmp_path):
    def simulator(rng, mean):
        time.sleep(0.002)
        return rng.normal(mean)

    expected = abi.Model(MEAN, simulator).simulate(300, seed=1)
    fatal, marker = expected.parameters[150, 0], tmp_path / "killed"

    def dies_once(rng, mean):
        if mean == fatal and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return simulator(rng, mean)

    assert_same_table(abi.Model(MEAN, dies_once).simulate(300, seed=1, executor=dask), expected)
    assert marker.exists()


def test_a_crash_names_its_rows_and_the_next_call_works():
    model = abi.Model(MEAN, lambda rng, mean: os._exit(3) if mean > 5 else mean).using(workers=1)
    with pytest.raises(RuntimeError, match="rows 0 to 0"):
        model.simulate(5, given={"mean": 6})
    assert model.simulate(5, given={"mean": 1}).data.tolist() == [1] * 5


def test_ctrl_c_ends_the_local_workers(tmp_path):
    parent = os.getpid()

    def interrupts(rng, mean):
        (tmp_path / str(os.getpid())).touch()
        os.kill(parent, signal.SIGINT)
        time.sleep(600)

    with pytest.raises(KeyboardInterrupt):
        abi.Model(MEAN, interrupts).simulate(10, workers=1)
    (worker,) = tmp_path.iterdir()
    with pytest.raises(ProcessLookupError):
        os.kill(int(worker.name), 0)


@pytest.mark.parametrize("kind", [threading.Lock, multiprocessing.Lock])
def test_what_cannot_be_pickled(kind, processes, threads):
    lock = kind()
    model = abi.Model(MEAN, lambda rng, mean: mean + bool(lock))
    with pytest.raises(ValueError, match=r"cannot be sent to a worker.*[Ll]ock"):
        model.simulate(5, executor=processes)
    assert len(model.simulate(5, executor=threads)) == 5


def test_a_pickled_model_leaves_its_workers(threads):
    copy = pickle.loads(pickle.dumps(MODELS["native"].using(threads)))
    threads.shutdown()
    assert_same_table(copy.simulate(9, seed=1), MODELS["native"].simulate(9, seed=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers must be at least 1"),
        ({"workers": "4"}, "workers must be a whole number"),
        ({"executor": 4}, "give their number as workers="),
        ({"executor": object(), "workers": 2}, "not both"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        MODELS["plain"].simulate(5, **options)
