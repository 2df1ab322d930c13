"""The default `npe` and its posterior, through the public calls, against sbi and BayesFlow."""

import pytest

import abi_fast as abi
from benchmarks import peers
from benchmarks.sbibm.tasks import TASKS

SIMULATIONS = 10_000
DRAWS = 1_000


@pytest.fixture(scope="module")
def posterior():
    return abi.npe(TASKS["two_moons"].model(), simulations=SIMULATIONS, seed=1)


@pytest.fixture(scope="module")
def peer_rates():
    """Neither peer's cost depends on its training, nor its rate on more observations than these."""
    parameters, data = TASKS["two_moons"].table(512)
    arrays = {"parameters": parameters, "data": data, "observations": data[:50], "draws": DRAWS}
    return {
        "sbi": peers.fastest("sbi_npe.sampling_rates", **arrays),
        "BayesFlow": peers.fastest("bayesflow_npe.sampling_rates", **arrays),
    }


@pytest.mark.parametrize(
    ("call", "datasets", "rounds"), [("sample", 1, 200), ("sample_many", 1_000, 3)]
)
def test_posterior(call, datasets, rounds, posterior, peer_rates, best_seconds, compare):
    _, data = TASKS["two_moons"].table(datasets)
    observed = data[0] if call == "sample" else data
    seconds = best_seconds(lambda: getattr(posterior, call)(observed, draws=DRAWS), rounds)
    measure, ours = f"posterior.{call}, {datasets:,} x {DRAWS:,}", datasets * DRAWS / seconds
    for peer, rates in peer_rates.items():
        compare(measure, ours, peer, rates[call], unit="draws/s", target=15)


@pytest.mark.parametrize("name", ["two_moons", "slcp", "bernoulli_glm"])
def test_default_training(name, best_seconds, compare):
    task = TASKS[name]
    parameters, data = task.table(SIMULATIONS)
    table = abi.Simulations(task.prior(), parameters, data)
    ours = best_seconds(lambda: abi.npe(table, seed=1), rounds=1, warmup_rounds=0)
    arrays = {"parameters": parameters, "data": data, "observations": data[:1], "draws": 1}
    theirs = peers.call("sbi_npe.infer", **arrays, **task.peer_prior())["seconds"]
    measure = f"npe on {name}, {SIMULATIONS:,} simulations"
    compare(measure, ours, "sbi NPE, nsf", theirs, unit="s", target=10, lower_is_better=True)
