"""Threads, forks and Ctrl-C, through a whole job."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import abi_fast as abi


@abi.simulator
def noisy(rng, a, b):
    return rng.normal(a + b), rng.normal(a * b)


MODEL = abi.Model(abi.Prior(a=abi.Normal(0, 1), b=abi.Uniform(0, 1)), noisy)


def job():
    recipes = [abi.Recipe(2, 16), abi.Recipe(4, 24), abi.Recipe(2, 8, regression=True)]
    posterior = abi.npe(MODEL, 2_000, seed=1, recipes=recipes, epochs=4, batch_size=200)
    return np.asarray(posterior.sample_many([[0, 0], [1, 1]], draws=1_500, seed=1)).tobytes()


@pytest.fixture(scope="module")
def expected():
    return job()


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_number_of_threads_gives_the_same_bits(expected, set_threads, threads):
    set_threads(threads)
    assert job() == expected


def test_callers_on_several_threads_each_get_the_seeded_result(expected, set_threads):
    set_threads(4)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: job(), range(3))) == [expected] * 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_the_seeded_result(expected):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(job() != expected))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_global_state_is_untouched(expected):
    before = str(np.random.get_state())  # noqa: NPY002
    job()
    assert str(np.random.get_state()) == before  # noqa: NPY002
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(
    "endless",
    [
        lambda: abi.npe(MODEL, 5_000, epochs=10**6),
        lambda: abi.Flow(2, width=256).fit(np.ones((10**6, 2)), epochs=1_000),
        lambda: abi.Flow(2, width=512).sample(draws=10**8),
    ],
)
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(expected, endless):
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless()
    assert job() == expected
