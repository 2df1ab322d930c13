"""Jobs on a million rows. Run one by name to print the process's peak bytes beyond its arrays."""

import re
import sys
from pathlib import Path

import numpy as np

import abi_fast as abi
from abi_fast.neural import stages
from abi_fast.neural.ensemble import Training

ROWS = 1_000_000


def make_model():
    prior = abi.Prior(theta=abi.Uniform(-1, 1, size=5))
    return abi.Model(prior, abi.batched(lambda rng, theta: rng.normal(np.tile(theta**2, 2), 0.1)))


def simulate():
    table = make_model().simulate(ROWS, seed=1)
    return table.parameters, table.data


def flow():
    x, context = simulate()
    network = abi.Flow(x.shape[1], context.shape[1], seed=1)
    network.fit(x, context, epochs=1, batch_size=256)
    return x, context, network.sample(context, draws=1), network.log_prob(x, context)


def npe():
    """Every stage of the default, each with a thirtieth of its steps, which take no memory."""
    table, usual = make_model().simulate(ROWS, seed=1), Training.batch_and_total
    Training.batch_and_total = lambda *given: (usual(*given)[0], usual(*given)[1] // 30)
    stages.DIFFICULTY, stages.DISAGREEMENT = np.inf, -np.inf
    abi.npe(table, seed=1)
    return table.parameters, table.data


def sample_many():
    model = make_model()
    posterior = abi.npe(model, simulations=2_000, seed=1)
    data = model.simulate(1_000, seed=2).data
    return data, np.asarray(posterior.sample_many(data, draws=ROWS // len(data), outside="nan"))


def rejection(simulations=ROWS):
    draws = abi.rejection(abi.models.two_moons(), [0, 0], simulations=simulations, keep=1_000)
    return [np.asarray(draws)]


def long_rejection():
    return rejection(1_000 * ROWS)


JOBS = {job.__name__: job for job in [simulate, flow, npe, sample_many, rejection]}


def peak_bytes():
    # Unlike `getrusage`, this does not start from the peak of the parent process.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    arrays = globals()[sys.argv[1]]()
    print(peak_bytes() - sum(array.nbytes for array in arrays))
