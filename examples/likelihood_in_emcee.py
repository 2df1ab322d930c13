"""Learn the likelihood of waiting times, and sample it with emcee (``pip install emcee``)."""

import emcee
import numpy as np
from scipy import stats

import abi_fast as abi

PRIOR = abi.Prior(shape=abi.Uniform(1, 6), scale=abi.Uniform(0.2, 2))


@abi.batched
def waiting_time(rng, shape, scale):
    return rng.gamma(shape, scale)


def log_posterior(parameters, likelihood, observed):
    """Of a table with a row for each walker. Walkers also try points outside the prior."""
    result = PRIOR.log_prob(parameters)
    inside = np.isfinite(result)
    result[inside] += likelihood.log_prob(parameters[inside], observed)
    return result


def sample(likelihood, observed, walkers=32, steps=1_000):
    sampler = emcee.EnsembleSampler(
        walkers, PRIOR.size, log_posterior, args=(likelihood, observed), vectorize=True
    )
    seeded = np.random.RandomState(1).get_state()
    sampler.run_mcmc(emcee.State(PRIOR.sample(walkers, seed=1), random_state=seeded), steps)
    return sampler.get_chain(discard=steps // 4, flat=True)


def exact_draws(observed):
    """By resampling the prior. This simulator has a known density, to compare with."""
    table = PRIOR.sample(50_000, seed=1)
    weights = stats.gamma.pdf(observed, table[:, :1], scale=table[:, 1:]).prod(axis=1)
    return np.random.default_rng(1).choice(table, 20_000, p=weights / weights.sum())


def main():
    model = abi.Model(PRIOR, waiting_time, trials=30, outputs={"time": abi.Real(low=0)})
    observed = model.simulate(1, seed=2, given={"shape": 3, "scale": 0.8}).data[0]
    likelihood = abi.nle(model, simulations=20_000, seed=1)
    learned, exact = sample(likelihood, observed), exact_draws(observed)
    print(f"emcee on the learned likelihood:\n{abi.Draws(PRIOR, learned).summary()}")
    print(f"\nThe exact posterior:\n{abi.Draws(PRIOR, exact).summary()}")
    return learned, exact


if __name__ == "__main__":
    main()
