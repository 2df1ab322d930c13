"""The default posterior, through the public calls, against sbi and BayesFlow."""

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
