"""The likelihoods and their sampler, against sbi, KDEpy and exact answers."""

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.backends import cpu_backend
from benchmarks import peers
from tests.reference.diffusion import wiener_likelihood

DRAWS = 10_000
DIFFUSION = abi.models.ddm(300)


@abi.simulator
def log_normal(rng, centre):
    return rng.lognormal(centre, 0.5)


@pytest.mark.parametrize("trials", [1, 100])
def test_effective_draws(trials, best_seconds, compare):
    """The posterior has one mode, as sbi's chains do not cross between several."""
    low, high, rng = np.full(2, -3.0), np.full(2, 3.0), np.random.default_rng(1)
    parameters = rng.uniform(low, high, (10_000, 2))
    data, observed = rng.normal(parameters), rng.normal([1, -1], size=(trials, 2))
    prior = abi.Prior(mean=abi.Uniform(low, high))
    likelihood = abi.nle(abi.Simulations(prior, parameters, data[:, None], trials=1), seed=1)
    size = abi.mcmc(likelihood, observed, DRAWS, seed=1).effective_size
    ours = size / best_seconds(lambda: abi.mcmc(likelihood, observed, DRAWS, seed=1))
    arrays = {"parameters": parameters, "data": data, "observed": observed}
    options = {"draws": DRAWS, "epochs": 3, "family": "uniform", "first": low, "second": high}
    theirs = peers.fastest("sbi_nle.effective_rate", **arrays, **options)["rate"]
    measure = f"nle and mcmc, {trials} trial{'s' * (trials > 1)}"
    compare(measure, ours, "sbi NLE", theirs, unit="effective draws/s", target=50)


@pytest.mark.parametrize("sample_is", ["given", "drawn"])
def test_kde_evaluation(sample_is, best_seconds, compare):
    model = abi.Model(abi.Prior(centre=abi.Normal(0, 1)), log_normal, trials=300)
    likelihood, rng = abi.kde_likelihood(model, 10_000), np.random.default_rng(1)
    sample, observed = rng.lognormal(0, 0.5, 10_000), rng.lognormal(0, 0.5, 300)
    theirs = peers.fastest("kdepy_density.rates", sample=sample, observed=observed)[sample_is]
    if sample_is == "given":
        target = likelihood.target(likelihood.read_one(observed, None), cpu_backend())
        ours, goal = 1 / best_seconds(lambda: target.estimate(sample[:, None]), 200), 5
    else:
        rows = np.zeros((100, 1))
        ours, goal = len(rows) / best_seconds(lambda: likelihood.log_prob(rows, observed)), None
    measure = f"KDE of 10,000 {sample_is} values at 300"
    compare(measure, ours, "KDEpy FFT", theirs, unit="evaluations/s", target=goal)


@pytest.mark.parametrize(("method", "datasets"), [("nle", 12), ("kde_likelihood", 3)])
def test_wiener(method, datasets, compare):
    """Data sets from the prior. The figures are over all of them and all four parameters."""
    data = DIFFUSION.simulate(datasets, seed=1).data
    likelihood = abi.nle(DIFFUSION, seed=1) if method == "nle" else abi.kde_likelihood(DIFFUSION)
    ours, exact = (
        np.asarray(abi.mcmc_many(one, data, 4_000, seed=1))
        for one in (likelihood, wiener_likelihood(DIFFUSION.prior))
    )
    shifts = abs(ours.mean(axis=1) - exact.mean(axis=1)) / exact.std(axis=1)
    stretches = abs(ours.std(axis=1) / exact.std(axis=1) - 1)
    options = {"target": 1 if method == "nle" else None, "lower_is_better": True}
    for name, figure, limit, unit in [
        ("median error of a mean", np.median(shifts), 0.3, "exact sds"),
        ("worst error of a mean", shifts.max(), 0.3, "exact sds"),
        ("worst error of an sd", 100 * stretches.max(), 20, "%"),
    ]:
        compare(
            f"{method}, 300 diffusion trials, {name}", figure, "limit", limit, unit=unit, **options
        )
