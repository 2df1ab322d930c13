"""KDEpy's estimate by the fast Fourier transform, read off its grid at the observed values."""

import numpy as np
from KDEpy import FFTKDE

from benchmarks.peers import best_seconds


def rates(sample, observed):
    """Log-likelihoods a second: from a given log-normal sample, and with a fresh one drawn."""
    rng = np.random.default_rng(1)

    def log_likelihood(values):
        grid, density = FFTKDE(bw="silverman").fit(values).evaluate()
        return np.log(np.interp(observed, grid, density)).sum()

    return {
        "given": 1 / best_seconds(lambda: log_likelihood(sample), 200),
        "drawn": 1 / best_seconds(lambda: log_likelihood(rng.lognormal(0, 0.5, len(sample))), 200),
    }
