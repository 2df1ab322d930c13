"""Training on fresh simulations within a budget, and resuming it."""

import time
import tracemalloc

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.neural import budgets, online
from tests.reference.raw_data import errors

FLOW = [abi.Recipe(layers=2, width=32, depth=2, learning_rate=6e-3)]
PRIOR = abi.Prior(theta=abi.Normal(0, 1))


def model_g(trials, seen=None):
    def noisy(rng, theta):
        if seen is not None:
            seen.append(np.unique(theta))
        return rng.normal(theta)

    return abi.Model(PRIOR, abi.batched(noisy), trials=trials)


def worst_error(posterior, trials):
    datasets = model_g(trials).simulate(30, seed=2).data
    exact = [([np.sum(one) / (np.size(one) + 1)], [(np.size(one) + 1) ** -0.5]) for one in datasets]
    return np.median(errors(posterior.sample_many(datasets, 2_000, 1), np.array(exact)), 1).max()


@pytest.mark.parametrize("trials", [None, (5, 20)])
def test_a_budget_of_steps_gives_the_exact_posterior(trials):
    posterior = abi.npe(model_g(trials), seed=1, training_steps=500, recipes=FLOW)
    assert worst_error(posterior, trials) < 0.12


@pytest.mark.parametrize("trials", [None, (5, 20)])
def test_a_saved_posterior_resumes_on_simulations_that_it_has_not_seen(trials, tmp_path):
    seen = []
    model = model_g(trials, seen)
    first = abi.npe(model, seed=1, training_steps=3, recipes=FLOW)
    first.save(tmp_path / "first.abi")
    before, seen[:] = np.unique(np.concatenate(seen)), []
    second = abi.npe(model, seed=1, training_steps=400, resume=abi.load(tmp_path / "first.abi"))
    # Some float32 values recur by chance.
    assert np.isin(before, np.concatenate(seen)).mean() < 0.05
    assert second.simulations > first.simulations
    assert worst_error(second, trials) < min(worst_error(first, trials), 0.12)


def test_a_posterior_from_a_table_is_extended_by_a_number_of_simulations():
    first = abi.npe(model_g(5), 300, seed=1, epochs=1, recipes=FLOW)
    second = abi.npe(model_g(5), 40_000, seed=1, resume=first)
    assert 39_000 < second.simulations - 300 <= 40_000
    assert worst_error(second, 5) < min(worst_error(first, 5), 0.12)


def test_a_budget_of_seconds_ends_the_training(monkeypatch):
    """On a clock that only the simulator moves, by a millisecond a data set."""
    seen = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(map(len, seen)) / 1_000)
    posterior = abi.npe(model_g(5, seen), seed=1, seconds=80, recipes=FLOW)
    assert time.monotonic() == pytest.approx(80, rel=0.05)
    assert worst_error(posterior, 5) < 0.15


def test_memory_does_not_grow_with_the_budget(monkeypatch):
    def peak(steps):
        tracemalloc.start()
        abi.npe(model_g(30), seed=1, training_steps=steps, recipes=FLOW)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    monkeypatch.setattr(online, "CHUNK_VALUES", 2**12)
    assert peak(240) < 1.2 * peak(80)


def test_a_large_budget_of_simulations_is_streamed(monkeypatch):
    monkeypatch.setattr(budgets, "LEAST_STREAMED", 20_000)
    monkeypatch.setattr(budgets, "MOST_TABLE_ROWS", 100_000)
    counts, simulate = [], abi.Model.simulate

    def counted(model, count, *arguments, **options):
        counts.append(count)
        return simulate(model, count, *arguments, **options)

    monkeypatch.setattr(abi.Model, "simulate", counted)
    posterior = abi.npe(model_g(5), 20_000, seed=1, recipes=FLOW)
    assert max(counts) <= 5_000
    assert 19_000 < sum(counts) == posterior.simulations <= 20_000


def test_budgets_and_posteriors_that_do_not_fit_are_refused():
    model = model_g(5)
    posterior = abi.npe(model, 100, seed=1, epochs=1, recipes=FLOW)
    refused = [
        (model.simulate(100), {"seconds": 1}, "not a table"),
        (model, {"seconds": 0}, "seconds"),
        (model, {"training_steps": 10, "simulations": 1_000}, "one kind of budget"),
        (model_g(6), {"resume": posterior}, "another model: see its 'trials'"),
        (model, {"resume": posterior, "recipes": FLOW}, "keeps its recipes"),
        (model_g(None), {"summary_network": abi.SummaryNetwork()}, "trials= or steps="),
    ]
    for source, options, message in refused:
        with pytest.raises(ValueError, match=message):
            abi.npe(source, **options)
