"""Posteriors from raw trials and series: against BayesFlow, exact posteriors and the processor."""

import time

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.neural.summaries.network import JointTrainer
from benchmarks import peers
from tests.reference import raw_data

RACING = abi.models.racing_diffusion(trials=(200, 350))
PEER_VISITS = 100 * 5_000
"""Its usual epochs, times its simulations."""
DATASETS = 20
DRAWS = 4_000
SMALL_FLOW = [abi.Recipe(layers=2, width=16, depth=1)]


@pytest.fixture(scope="module")
def racing():
    """The whole job with defaults: its posterior, its diagnosis and its seconds."""
    observed = RACING.simulate(57, seed=2).data
    start = time.perf_counter()
    posterior = abi.npe(RACING, seed=1)
    report = abi.diagnose(posterior, RACING, seed=1)
    posterior.sample_many(observed, seed=1)
    return posterior, report, time.perf_counter() - start


def test_racing_against_bayesflow(racing, compare):
    _, report, seconds = racing
    table = RACING.simulate(160, seed=1, given={"trials": 275})
    theirs = peers.call(
        "bayesflow_sets.training_rate", parameters=table.parameters, data=table.data
    )
    measure = "Racing diffusion: simulate, train, diagnose and fit 57 data sets"
    peer, peer_seconds = "BayesFlow DeepSet, 100 epochs, scaled", PEER_VISITS / theirs["training"]
    compare(measure, seconds, peer, peer_seconds, unit="s", target=50, lower_is_better=True)
    assert report.passed, report


@pytest.fixture
def compare_errors(compare):
    """Adds the worst parameter's median errors, of its mean and of its sd."""

    def add(subject, draws, exact, limits):
        figures = zip(("mean", "sd"), raw_data.errors(draws, exact), limits, strict=True)
        for name, errors, limit in figures:
            measure, worst = f"{subject}: error of the {name}", np.median(errors, axis=0).max()
            compare(measure, worst, "limit", limit, unit="sds", target=1, lower_is_better=True)

    return add


def test_racing_accuracy(racing, compare_errors):
    datasets = RACING.simulate(DATASETS, seed=3).data
    likelihood = raw_data.racing_likelihood(RACING.prior)
    chains = np.asarray(abi.mcmc_many(likelihood, datasets, draws=2_000, seed=1))
    exact = np.stack([chains.mean(axis=1), chains.std(axis=1)], axis=1)
    draws = racing[0].sample_many(datasets, DRAWS, seed=1)
    compare_errors("Racing diffusion against exact MCMC", draws, exact, (0.3, 0.25))


@pytest.mark.parametrize(
    ("name", "axis", "lengths", "limits"),
    [
        ("normal", "trials", (10, 100), (0.15, 0.1)),
        ("regression", "trials", (10, 100), (0.15, 0.1)),
        ("moving_average", "steps", (100,), (0.25, 0.2)),
    ],
)
def test_accuracy(name, axis, lengths, limits, compare_errors):
    model, moments = getattr(raw_data, f"{name}_model")(), getattr(raw_data, f"{name}_moments")
    posterior = abi.npe(model, seed=1)
    for length in lengths:
        datasets = model.simulate(2 * DATASETS, seed=3, given={axis: length}).data
        draws, exact = posterior.sample_many(datasets, DRAWS, seed=1), [*map(moments, datasets)]
        compare_errors(f"{name}, {length} {axis}", draws, exact, limits)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("racing diffusion, 275 trials", abi.models.racing_diffusion(275)),
        ("regression, 50 trials", raw_data.regression_model(50)),
        ("moving average, 100 steps", raw_data.moving_average_model(100)),
    ],
    ids=["racing", "regression", "moving_average"],
)
def test_sgemm(name, model, sgemm_flops, compare, monkeypatch):
    totals, advance = np.zeros(2), JointTrainer.advance

    def timed(trainer, rows, end, members):
        network = trainer.network.architecture
        weights = network.work(network.longest) + trainer.flows.largest_size - network.size
        flop, start = 6 * weights * trainer.batch_size * (end - trainer.step), time.perf_counter()
        losses = advance(trainer, rows, end, members)
        totals[:] += flop, time.perf_counter() - start
        return losses

    monkeypatch.setattr(JointTrainer, "advance", timed)
    abi.npe(model, 20_000, seed=1, epochs=20, recipes=SMALL_FLOW)
    measure, ours = f"Summary network training, {name}", totals[0] / totals[1] / 1e9
    compare(measure, ours, "OpenBLAS sgemm", sgemm_flops / 1e9, unit="GFLOP/s", target=0.5)


def test_time_is_linear_in_trials(compare):
    def nanoseconds_a_trial(trials):
        model = abi.models.racing_diffusion(trials)
        start = time.perf_counter()
        abi.npe(model, 600, seed=1, epochs=10, recipes=SMALL_FLOW)
        return (time.perf_counter() - start) / (600 * trials) * 1e9

    nanoseconds_a_trial(100)
    short, long = map(nanoseconds_a_trial, (1_000, 10_000))
    measure = "npe for 10 epochs, at 10,000 trials"
    compare(measure, long, "1,000 trials", short, unit="ns/trial", target=0.9, lower_is_better=True)
