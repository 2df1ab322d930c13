"""Methods on a store, in a process that may allocate only a quarter of the store's size.

``python -m benchmarks.capped METHOD STORE`` prints the peak resident bytes, the seconds, and the
posterior mean and sd of one parameter.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

import abi_fast as abi
from benchmarks.memory import peak_bytes

PARAMETERS, REPEATS = 2, 24
ROWS = 5_000_000
OBSERVED = np.full(PARAMETERS * REPEATS, 0.5)
EXACT = 0.5 * REPEATS / (REPEATS + 1), (REPEATS + 1) ** -0.5
RECIPES = [abi.Recipe(layers=2, width=32, depth=2, learning_rate=4e-3, regression=True)]


def make_model():
    prior = abi.Prior(theta=abi.Normal(0, 1, size=PARAMETERS))
    return abi.Model(prior, abi.batched(lambda rng, theta: rng.normal(np.tile(theta, REPEATS))))


def bytes_in(store):
    return sum(path.stat().st_size for path in Path(store).iterdir())


def rejection(store):
    return abi.rejection(store, OBSERVED, keep=2_000, adjust=True, seed=1)


def npe(store):
    return abi.npe(store, recipes=RECIPES, epochs=1, seed=1).sample(OBSERVED, draws=4_000, seed=1)


def nle(store):
    return abi.mcmc(abi.nle(store, recipes=RECIPES, epochs=1, seed=1), OBSERVED, seed=1)


METHODS = {method.__name__: method for method in [rejection, npe, nle]}

if __name__ == "__main__":
    method, store = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_DATA, (bytes_in(store) // 4,) * 2)
    began = time.perf_counter()
    draws = np.asarray(METHODS[method](store))[:, 0]
    print(peak_bytes(), time.perf_counter() - began, draws.mean(), draws.std())
