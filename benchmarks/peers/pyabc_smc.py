"""pyABC's SMC with its defaults, on every core that it is given."""

import logging
import os
import time

import numpy as np
import pyabc


def two_moons(observed, simulations, particles):
    """It finishes the generation that passes the budget, so `simulations` says what it used."""
    logging.disable(logging.INFO)

    def simulate(theta):
        # pyABC reseeds this generator in each worker.
        rng, a, b = np.random.mtrand._rand, theta["a"], theta["b"]
        angle, radius = rng.uniform(-np.pi / 2, np.pi / 2), rng.normal(0.1, 0.01)
        x = radius * np.cos(angle) + 0.25 - abs(a + b) / 2**0.5
        return {"x": x, "y": radius * np.sin(angle) + (b - a) / 2**0.5}

    prior = pyabc.Distribution(a=pyabc.RV("uniform", -1, 2), b=pyabc.RV("uniform", -1, 2))
    sampler = pyabc.MulticoreEvalParallelSampler(n_procs=len(os.sched_getaffinity(0)))
    start = time.perf_counter()
    smc = pyabc.ABCSMC(simulate, prior, pyabc.PNormDistance(2), particles, sampler=sampler)
    smc.new("sqlite://", dict(zip("xy", observed, strict=True)))
    history = smc.run(max_total_nr_simulations=simulations)
    frame, weights = history.get_distribution()
    return {
        "seconds": time.perf_counter() - start,
        "simulations": history.total_nr_simulations,
        "particles": frame[["a", "b"]].to_numpy(),
        "weights": weights,
    }
