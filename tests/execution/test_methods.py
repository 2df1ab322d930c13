"""Every call that simulates gives the bits of a local run, and runs nothing here."""

import os
import pickle

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.abc import sources
from tests.reference.model_zoo import MEAN, MODELS

COIN = abi.Model(
    abi.Prior(p=abi.Beta(1, 1)), abi.batched(lambda rng, p: rng.binomial(10, p), size=50)
)
PAIR = MODELS["batched"]


def assert_same_draws(found, expected):
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected))


@pytest.mark.parametrize(
    ("model", "observed", "options"),
    [
        (COIN, 7, {}),
        (COIN, 7, {"keep": 100}),
        (MODELS["plain"], 0.5, {"keep": 100, "adjust": True}),
        (PAIR, [0, 1], {"epsilon": 0.5, "summary": lambda x: x.sum()}),
        (PAIR, [0, 1], {"keep": 50, "distance": lambda x, y: abs(x - y).max()}),
        (MODELS["native"], [0, 0], {"keep": 100}),
    ],
)
def test_rejection(executor, model, observed, options):
    options = {"simulations": 4_001, "seed": 1, **options}
    found = abi.rejection(model, observed, executor=executor, **options)
    assert_same_draws(found, abi.rejection(model, observed, **options))


def test_rejection_many(processes):
    options = {"simulations": 9_000, "keep": 200, "seed": 1}
    found = abi.rejection_many(COIN, [2, 7], executor=processes, **options)
    assert_same_draws(found, abi.rejection_many(COIN, [2, 7], **options))


@pytest.mark.parametrize(("model", "observed"), [(COIN, 7), (MODELS["native"], [0, 0])])
def test_smc(executor, model, observed, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_VALUES", 1_000)  # Several blocks a generation.
    found = abi.smc_abc(model, observed, simulations=3_000, seed=1, executor=executor)
    expected = abi.smc_abc(model, observed, simulations=3_000, seed=1)
    assert_same_draws(found, expected)
    assert found.generations == expected.generations


@pytest.mark.parametrize(("method", "options"), [(abi.rejection, {"keep": 100}), (abi.smc_abc, {})])
def test_abc_sends_back_only_what_it_keeps(threads, method, options, monkeypatch):
    futures, submit = [], threads.submit
    monkeypatch.setattr(
        threads, "submit", lambda *given: futures.append(submit(*given)) or futures[-1]
    )
    method(MODELS["native"], [0, 0], simulations=400_000, seed=1, executor=threads, **options)
    every_row = 400_000 * 4 * 8
    assert sum(len(pickle.dumps(future.result())) for future in futures) < every_row / 5


def test_diagnostics(processes):
    here = os.getpid()

    def elsewhere(rng, mean):
        assert os.getpid() != here
        return rng.normal(mean)

    class Exact:
        def sample_many(self, datasets, draws, seed):
            size = len(datasets), draws
            return np.random.default_rng(seed).normal(datasets[:, None] / 2, 0.5**0.5, size)

    local = abi.Model(MEAN, lambda rng, mean: rng.normal(mean))
    remote = abi.Model(MEAN, elsewhere)
    options = {"seed": 1, "simulations": 200}
    found = abi.diagnose(Exact(), remote, executor=processes, **options)
    assert str(found) == str(abi.diagnose(Exact(), local, **options))
    found = abi.predictive(remote, {"mean": [0, 1]}, 0.5, executor=processes, **options)
    assert_same_draws(found.data, abi.predictive(local, {"mean": [0, 1]}, 0.5, **options).data)


def test_a_table_takes_no_executor(threads):
    with pytest.raises(ValueError, match="a table has none"):
        abi.rejection(COIN.simulate(100), 7, executor=threads)


@pytest.mark.parametrize("budget", [{"simulations": 300, "epochs": 2}, {"training_steps": 8}])
def test_npe(processes, budget):
    here = os.getpid()

    def elsewhere(rng, mean):
        assert os.getpid() != here
        return rng.normal(mean)

    local = abi.Model(MEAN, abi.batched(lambda rng, mean: rng.normal(mean), size=50))
    remote = abi.Model(MEAN, abi.batched(elsewhere, size=50))
    options = {"seed": 1, "recipes": [abi.Recipe(layers=2, width=16, depth=1)], **budget}
    found, expected = abi.npe(remote, executor=processes, **options), abi.npe(local, **options)
    assert_same_draws(found.sample(1, seed=1), expected.sample(1, seed=1))
    if "epochs" in budget:
        found = found.focus(remote, 1, 100, seed=1, executor=processes)
        expected = expected.focus(local, 1, 100, seed=1)
        assert_same_draws(found.sample(1, seed=1), expected.sample(1, seed=1))
