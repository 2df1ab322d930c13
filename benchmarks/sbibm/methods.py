"""The methods compared.

Each takes a task, a budget of simulations and the observations `(n, columns)`. It returns a dict
of `draws`, `(n, DRAWS, d)`, and the `seconds` and `cpu_seconds` that training took.
"""

import time
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import abi_fast as abi
from benchmarks import peers
from benchmarks.sbibm.references import DRAWS


def _learned(train, sample, task, simulations, observations):
    table = abi.Simulations(task.prior(), *task.table(simulations))
    start, start_cpu = time.perf_counter(), time.process_time()
    trained = train(table, seed=1)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    draws = np.asarray(sample(trained, observations, draws=DRAWS, seed=1))
    return {"draws": draws, "seconds": seconds, "cpu_seconds": cpu_seconds}


def focus(task, simulations, observations):
    """A fifth of the budget from the prior, and the rest for each observation alone."""
    table = abi.Simulations(task.prior(), *task.table(simulations // 5))
    rough, model = abi.npe(table, seed=1), task.model()

    def sharp_draws(observed, seed):
        sharp = rough.focus(model, observed, simulations - len(table), seed, earlier=table)
        return sharp.sample(observed, DRAWS, seed)

    return _one_by_one(sharp_draws, observations, np.asarray)


def rejection(task, simulations, observations):
    table = abi.Simulations(task.prior(), *task.table(simulations))
    return _one_by_one(partial(abi.rejection, table, keep=100), observations, _smoothed)


def smc_abc(task, simulations, observations):
    method = partial(abi.smc_abc, task.model(), simulations=simulations)
    return _one_by_one(method, observations, _smoothed)


def _one_by_one(method, observations, as_draws):
    """The times are those of one observation."""
    start, start_cpu = time.perf_counter(), time.process_time()
    found = [np.asarray(method(observed, seed=1)) for observed in observations]
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    draws = np.stack([as_draws(one) for one in found])
    return {
        "draws": draws,
        "seconds": seconds / len(found),
        "cpu_seconds": cpu_seconds / len(found),
    }


def _smoothed(particles):
    """Draws from a cross-validated kernel density estimate, as the published ABC scores have."""
    centre, spread = particles.mean(axis=0), particles.std(axis=0)
    scaled = (particles - centre) / spread
    squares = cdist(scaled, scaled, "sqeuclidean")
    # A particle is left out of its own estimate, with its copies.
    squares[squares == 0] = np.inf
    bandwidth = max(
        np.geomspace(0.003, 2, 50),
        key=lambda h: logsumexp(-squares / (2 * h**2), axis=1).mean() - len(centre) * np.log(h),
    )
    rng = np.random.default_rng(1)
    return centre + spread * rng.normal(rng.choice(scaled, DRAWS), bandwidth)


def peer(function, task, simulations, observations):
    parameters, data = task.table(simulations)
    return peers.call(
        function,
        parameters=parameters,
        data=data,
        observations=observations,
        draws=DRAWS,
        **task.peer_prior(),
    )


METHODS = {
    "npe": partial(_learned, abi.npe, abi.Posterior.sample_many),
    "nle": partial(_learned, abi.nle, abi.mcmc_many),
    "focus": focus,
    "rejection": rejection,
    "smc_abc": smc_abc,
    "sbi_npe": partial(peer, "sbi_npe.infer"),
    "bayesflow_npe": partial(peer, "bayesflow_npe.infer"),
}
