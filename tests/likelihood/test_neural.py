"""A learned likelihood as an object: its data, its sources, its file and its threads."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import abi_fast as abi
from abi_fast.store import table as stored
from tests.reference.likelihoods import SMALL, assert_moments, coin_model, normal_model

DIFFUSION = abi.models.ddm(20)
TABLE = DIFFUSION.simulate(200, seed=1)
ROWS, OBSERVED = TABLE.parameters[0] * [[1], [0.9]], TABLE.data[0]


def briefly(source, simulations=None, **options):
    return abi.nle(source, simulations, 1, recipes=SMALL, epochs=2, **options)


def job(**options):
    return np.asarray(abi.mcmc(briefly(DIFFUSION, 3_000, **options), OBSERVED, 50, 1)).tobytes()


@pytest.fixture(scope="module")
def expected():
    return job()


@pytest.fixture(scope="module")
def normal():
    return abi.nle(normal_model(trials=(1, 9), outputs=["x"]), 20_000, 1, recipes=SMALL, epochs=8)


def test_trials_are_not_data_sets(normal):
    assert_moments(abi.mcmc(normal, np.ones(4), 2_000, seed=1)["mean"], 0.8, 0.2**0.5)
    for draws in abi.mcmc_many(normal, np.ones((4, 1)), 2_000, seed=1):
        assert_moments(draws["mean"], 0.5, 0.5**0.5)
    with pytest.raises(ValueError, match="shape"):
        abi.mcmc(normal, np.ones((4, 3)))


def test_few_trials_buy_a_closer_search_for_modes(normal):
    few, many = abi.mcmc_many(normal, [np.zeros(1), np.zeros(16)], 100, seed=1).evaluations
    assert few > 2 * many


def test_far_off_data_stop_no_others(normal):
    data = [[-2.0], [50.0], [2.0]]
    with pytest.raises(abi.OutOfRangeError, match=r"data set 1: 'x' is 50"):
        abi.mcmc_many(normal, data)
    draws = np.asarray(abi.mcmc_many(normal, data, 100, 1, outside="nan"))
    assert np.isnan(draws[1]).all()
    data[1] = [0.0]
    assert np.array_equal(np.asarray(abi.mcmc_many(normal, data, 100, 1))[::2], draws[::2])
    assert np.isnan(abi.mle(normal, [50.0], outside="nan")["mean"])


def test_ordinary_trials_that_together_leave_the_training_range_are_refused(normal):
    with pytest.raises(abi.OutOfRangeError, match="put 'mean' near"):
        abi.mcmc(normal, np.linspace(5.5, 6.5, 200), seed=1)


def test_groups_of_a_frame(normal):
    frame = pd.DataFrame({"who": [7, 3, 7, 7], "note": "text", "X": [2, -2, 2, 2]})
    draws = abi.mcmc_many(normal, frame, 2_000, seed=1, by="who")
    assert_moments(draws[3]["mean"], -1, 0.5**0.5, 0.2)
    assert_moments(draws[7]["mean"], 1.5, 0.5, 0.2)
    for bad in 50, np.nan:
        with pytest.raises(ValueError, match=r"group \(who=7\), row 2 of the table"):
            abi.mcmc_many(normal, frame.assign(X=[2, -2, bad, 2]), by="who")


def test_trials_add_however_they_are_grouped(backend):
    likelihood = briefly(TABLE)
    each = [likelihood.log_prob(ROWS, trial[None]) for trial in OBSERVED]
    twice = likelihood.log_prob(ROWS, np.tile(OBSERVED, (2, 1)))
    np.testing.assert_allclose(twice, 2 * np.sum(each, axis=0), rtol=1e-4)


def test_memory_does_not_grow_with_parameters_times_trials(normal):
    tracemalloc.start()
    normal.log_prob(np.zeros((1_000, 1)), np.linspace(-2, 2, 5_000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4e6


@pytest.mark.parametrize("model", [DIFFUSION, coin_model()])
def test_a_store_is_streamed(model, tmp_path, monkeypatch):
    table = model.simulate(300, seed=1)
    model.simulate(300, seed=1, store=tmp_path / "store")
    monkeypatch.setattr(stored, "RESIDENT_VALUES", 0)
    first, second = (
        briefly(source).log_prob(table.parameters[0], table.data[0])
        for source in (table, tmp_path / "store")
    )
    assert first == second
    assert briefly(str(tmp_path / "store"), 100).simulations == 100


def test_it_loads_in_a_fresh_process(tmp_path):
    likelihood, path = briefly(TABLE), tmp_path / "likelihood.abi"
    likelihood.save(path)
    call = f"abi_fast.load({str(path)!r}).log_prob({ROWS.tolist()}, {OBSERVED.tolist()}).tolist()"
    printed = subprocess.check_output([sys.executable, "-c", f"import abi_fast; print({call})"])
    assert printed.decode().strip() == str(likelihood.log_prob(ROWS, OBSERVED).tolist())
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        abi.load(path)


@pytest.mark.parametrize("threads", [1, 7])
def test_any_number_of_threads_gives_the_same_bits(expected, set_threads, threads):
    set_threads(threads)
    assert job() == expected


def test_an_executor_and_other_callers_change_nothing(expected):
    with ThreadPoolExecutor(2) as callers, ThreadPoolExecutor(2) as executor:
        assert list(callers.map(lambda _: job(executor=executor), range(2))) == [expected] * 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_the_seeded_result(expected):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(job() != expected))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_ctrl_c_stops_a_chain_and_the_next_one_works(expected, normal):
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        abi.mcmc(normal, np.linspace(-2, 2, 100_000), 10**6)
    assert job() == expected


def test_refusals():
    with pytest.raises(ValueError, match="a table has none"):
        abi.nle(TABLE, workers=2)
    with pytest.raises(ValueError, match="100 failed"):
        abi.nle(abi.Model(coin_model().prior, lambda rng, p: np.nan), 100)
    with pytest.raises(TypeError, match="not list"):
        abi.nle([])
