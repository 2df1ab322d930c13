"""The methods compared.

Each takes a task, a budget of simulations and the observations `(n, columns)`. It returns a dict
of `draws`, `(n, DRAWS, d)`, and the `seconds` and `cpu_seconds` that training took.
"""

import time
from functools import partial

import numpy as np

import abi_fast as abi
from benchmarks import peers
from benchmarks.sbibm.references import DRAWS


def npe(task, simulations, observations):
    table = abi.Simulations(task.prior(), *task.table(simulations))
    start, start_cpu = time.perf_counter(), time.process_time()
    posterior = abi.npe(table, seed=1)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    draws = np.asarray(posterior.sample_many(observations, draws=DRAWS, seed=1))
    return {"draws": draws, "seconds": seconds, "cpu_seconds": cpu_seconds}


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
    "npe": npe,
    "sbi_npe": partial(peer, "sbi_npe.infer"),
    "bayesflow_npe": partial(peer, "bayesflow_npe.infer"),
}
