"""Seven heads in ten tosses of a coin, by every method, beside the exact Beta(8, 4)."""

import time

import numpy as np
from scipy import stats

import abi_fast as abi

HEADS = 7


@abi.batched
def coin(rng, p):
    return rng.binomial(10, p)


@abi.batched
def log_likelihood(heads, p):
    return stats.binom.logpmf(heads, 10, p)


def main():
    model = abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin)
    exact, kde = abi.exact_likelihood(model.prior, log_likelihood), abi.kde_likelihood(model, 1_000)

    def sampled(likelihood):
        return abi.mcmc(likelihood, HEADS, 4_000, seed=1)

    def amortized():
        return abi.npe(model, 10_000, seed=1)

    methods = {
        "rejection": lambda: abi.rejection(model, HEADS, simulations=100_000, seed=1),
        "smc_abc": lambda: abi.smc_abc(model, HEADS, simulations=50_000, particles=2_000, seed=1),
        "npe": lambda: amortized().sample(HEADS, 4_000, seed=1),
        "npe, refine": lambda: amortized().refine(exact, HEADS, 4_000, seed=1),
        "nle, mcmc": lambda: sampled(abi.nle(model, 10_000, seed=1)),
        "kde, mcmc": lambda: sampled(kde),
        "synthetic, mcmc": lambda: sampled(abi.synthetic_likelihood(model)),
        "exact, mcmc": lambda: sampled(exact),
    }
    beta = stats.beta(8, 4)
    print("method            mean     sd  log-evidence  seconds")
    print(f"{'Beta(8, 4)':16} {beta.mean():.3f}  {beta.std():.3f}  {-np.log(11):12.3f}")
    for name, method in methods.items():
        start = time.perf_counter()
        draws = method()
        seconds, p = time.perf_counter() - start, draws["p"]
        evidence = f"{draws.log_evidence:.3f}" if hasattr(draws, "log_evidence") else ""
        print(f"{name:16} {p.mean():.3f}  {p.std():.3f}  {evidence:>12}  {seconds:7.2f}")
    print("The synthetic likelihood takes the count to be normal, and so is only near.")

    print("\nThe likelihood is greatest at 0.7, and under a Beta(2, 2) prior the mode is 0.667.")
    for name, likelihood in {"exact": exact, "kde": abi.kde_likelihood(model)}.items():
        best = abi.mle(likelihood, HEADS, seed=1)
        mode = abi.map_estimate(likelihood, HEADS, abi.Prior(p=abi.Beta(2, 2)), seed=1)
        print(f"{name:6} mle {best['p']:.3f}   map_estimate {mode['p']:.3f}")


if __name__ == "__main__":
    main()
