"""Train once, then answer every outcome of ten tosses of a coin, beside the exact posterior."""

import time

import numpy as np
from scipy import stats

import abi_fast as abi


@abi.simulator
def coin(rng, p):
    return rng.binomial(10, p)


def main():
    model = abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin)

    start = time.perf_counter()
    posterior = abi.npe(model, simulations=20_000, seed=1)
    print(f"Compiled, simulated and trained in {time.perf_counter() - start:.1f} s")

    print("\n7 heads of 10. The exact posterior is Beta(8, 4), with mean 0.667 and sd 0.131.")
    print(posterior.sample(7, draws=4_000, seed=1).summary())

    start = time.perf_counter()
    every = posterior.sample_many(np.arange(11), draws=4_000, seed=1)
    print(f"\nAll eleven outcomes, in {1e3 * (time.perf_counter() - start):.0f} ms:")
    print("heads   mean  exact     sd  exact")
    for heads, p in enumerate(every["p"]):
        exact = stats.beta(1 + heads, 11 - heads)
        print(f"{heads:5}  {p.mean():.3f}  {exact.mean():.3f}  {p.std():.3f}  {exact.std():.3f}")


if __name__ == "__main__":
    main()
