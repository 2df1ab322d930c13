"""`diagnose` against sbi and BayesFlow, its power over many seeds, and the export against ArviZ."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.diagnostics.ranks import Placement, ecdf
from abi_fast.diagnostics.typicality import Typicality
from benchmarks import peers
from benchmarks.sbibm.tasks import TASKS
from tests.reference.posteriors import CORRELATED, SPOILED

DATASETS = DRAWS = 1_000
SEEDS = 100


@pytest.fixture(scope="module")
def posterior():
    return abi.npe(TASKS["two_moons"].model(), simulations=10_000, seed=1)


@pytest.mark.parametrize("peer", ["sbi", "BayesFlow"])
def test_report_speed(peer, posterior, best_seconds, compare):
    """Ours includes the simulations, which the peers are handed."""
    task = TASKS["two_moons"]
    model, (parameters, data) = task.model(), task.table(DATASETS)
    ours = best_seconds(lambda: repr(abi.diagnose(posterior, model, seed=1)))
    arrays = {"parameters": parameters, "data": data, "draws": DRAWS}
    measure = f"diagnose, {DATASETS:,} x {DRAWS:,}"
    for call, rate in peers.fastest(f"{peer.lower()}_diagnostics.rates", **arrays).items():
        against, theirs = f"{peer} {call}", DATASETS / rate
        compare(measure, ours, against, theirs, unit="s", target=20, lower_is_better=True)


@pytest.mark.parametrize("columns", [2, 16, 100, 1_000])
def test_typicality_cost(columns, benchmark, compare):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(10_000, columns)).astype(np.float32)
    test = Typicality.fit(table.__getitem__, np.arange(len(table)), None, rng)
    benchmark.pedantic(test.is_atypical, (table[:1],), rounds=2_000)
    measure, ours = f"typicality of {columns:,} columns", benchmark.stats.stats.median * 1e6
    compare(measure, ours, "its allowance", 30, unit="µs", target=1, lower_is_better=True)


@pytest.mark.parametrize("name", ["exact", *SPOILED])
def test_power(name, compare):
    """Each seed has its own units, from 1e-20 to 1e20."""
    flagged = 0
    for seed, unit in enumerate(np.geomspace(1e-20, 1e20, SEEDS)):
        posterior = replace(CORRELATED, unit=unit, **SPOILED.get(name, {}))
        flagged += not abi.diagnose(posterior, posterior.model(), seed).passed
    right = SEEDS - flagged if name == "exact" else flagged
    compare(f"right verdicts: {name}", right, "all seeds", SEEDS, unit="seeds", target=0.95)


@pytest.fixture(scope="module")
def same_draws():
    """A report on a wrong posterior, and its draws. All are float32 numbers, as sbi needs."""
    wrong, given = replace(CORRELATED, shift=0.3, stretch=0.8), []

    def sample_many(datasets, draws, seed):
        given.append(wrong.sample_many(datasets, draws, seed).astype(np.float32))
        return given[-1]

    table = wrong.model().simulate(DATASETS, seed=1)
    table = abi.Simulations(table.prior, table.parameters.astype(np.float32), table.data)
    report = abi.diagnose(SimpleNamespace(sample_many=sample_many), table, seed=1)
    return report, np.concatenate(given).astype(np.float64)


def test_agreement_with_sbi(same_draws):
    report, draws = same_draws
    rng = np.random.default_rng(1)
    references = rng.normal(size=report.truth.shape)
    theirs = peers.call(
        "sbi_diagnostics.figures", truth=report.truth, draws=draws, references=references
    )
    np.testing.assert_array_equal(report.ranks * (DRAWS + 1) // 1, theirs["ranks"])
    tarp_ranks = Placement.of(report.truth, draws, references, np.ones(2), rng).tarp_ranks
    np.testing.assert_allclose(ecdf(tarp_ranks, theirs["levels"])[:, 0], theirs["tarp"], atol=0.003)


def test_agreement_with_bayesflow(same_draws):
    report, draws = same_draws
    theirs = peers.call("bayesflow_diagnostics.figures", truth=report.truth, draws=draws)
    levels = np.linspace(0.005, 0.995, 20)
    errors = np.abs(report.coverage(levels) - levels[:, None])
    np.testing.assert_allclose(errors, theirs["coverage_errors"], atol=0.01)
    np.testing.assert_allclose(report.figures["contraction"], theirs["contraction"])
    np.testing.assert_allclose(report.z_scores, theirs["z_scores"], atol=1e-9)


@pytest.mark.parametrize("source", ["one", "many", "predictive"])
def test_agreement_with_arviz(source):
    prior = abi.Prior(mean=abi.Normal(0, 1), w=abi.Normal(5, 2, size=2))
    draws = exported = abi.Draws(prior, prior.sample(600, seed=1))
    if source == "many":
        draws = exported = abi.Draws(prior, draws.values.reshape(2, 300, 3))
    if source == "predictive":
        model = abi.Model(prior, abi.batched(lambda rng, mean, w: rng.normal(mean)), trials=30)
        exported = abi.predictive(model, draws, np.linspace(-2, 2, 30), seed=1, simulations=600)
    groups = {name: group.to_dataset().to_dict() for name, group in exported.to_arviz().items()}
    theirs = peers.call("arviz_tree.summary", tree=json.dumps(groups))
    for statistic in "mean", "sd":
        ours = np.ravel([row[statistic] for row in draws.summary().values()])
        np.testing.assert_allclose(np.sort(theirs[statistic]), np.sort(ours))
