"""Rejection ABC and SMC-ABC on a moving-average series, from built-in summaries."""

import abi_fast as abi


@abi.simulator
def moving_average(rng, weight, sd, steps):
    shocks = rng.normal(0.0, sd, steps + 1)
    return shocks[1:] + weight * shocks[:-1]


prior = abi.Prior(weight=abi.Uniform(-1, 1), sd=abi.LogUniform(0.1, 10))
model = abi.Model(prior, moving_average, steps=200)
observed = model.simulate(1, seed=3, given={"weight": 0.4, "sd": 2.0}).data[0]
summary = [abi.Moments(2), abi.Autocorrelations(2)]

nearest = abi.rejection(
    model, observed, simulations=100_000, keep=1_000, summary=summary, adjust=True, seed=1
)
print("The nearest 1,000 of 100,000, adjusted. The truth is weight 0.4 and sd 2.")
print(nearest.summary())

sequential = abi.smc_abc(model, observed, simulations=100_000, summary=summary, seed=1)
print(f"\nSMC-ABC on the same budget (stopped by: {sequential.stopped})")
print("tolerance  simulations  acceptance  effective size")
for epsilon, simulations, acceptance, size in sequential.generations:
    print(f"{epsilon:9.3f}  {simulations:11,}  {acceptance:10.1%}  {size:14,.0f}")
print(sequential.summary())
