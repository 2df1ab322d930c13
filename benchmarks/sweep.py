"""Every public call, from tiny to large and on awkward shapes, each beside its floor.

A call's floor is the work that it cannot avoid, done bare: NumPy's version of the same simulations,
or one pass over the result. Where there is none, it is the time inside the kernels, which the
other benchmarks set against the hardware. `ABI_FAST_SIMD` chooses the instruction set.
"""

import argparse
import functools
import logging
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

import abi_fast as abi
from abi_fast.backends import cpu_backend
from benchmarks import RESULTS

RNG = np.random.default_rng(1)
LONG = 1.0
"""Seconds, beyond which a call without anything to compile is not repeated."""


def noisy(rng, theta):
    return rng.normal(theta, 1.0)


def noisy_columns(columns):
    """The parameters in turn, over and over, each with its own noise."""
    return abi.batched(lambda rng, theta: rng.normal(theta[:, np.arange(columns) % theta.shape[1]]))


def prior_of(size=None):
    return abi.Prior(theta=abi.Normal(0, 1, size=size))


MODELS = {
    "ready": abi.models.two_moons(),
    "compiled": abi.Model(prior_of(), abi.simulator(noisy)),
    "batched": abi.Model(prior_of(), abi.batched(noisy)),
    "plain": abi.Model(prior_of(), noisy),
    "50 parameters": abi.Model(prior_of(50), noisy_columns(50)),
    "1,000 columns": abi.Model(prior_of(2), noisy_columns(1_000)),
    "10,000 trials": abi.Model(prior_of(), abi.simulator(noisy), trials=10_000),
}
KINDS = ["ready", "compiled", "batched", "plain"]
WIDE = ["50 parameters", "1,000 columns"]
CASES = []


def case(call, models, sizes):
    """Register `prepare(name, size)`, which returns the job, and its floor's job if it has one."""

    def register(prepare):
        CASES.extend((call, name, size, prepare) for name in models for size in sizes)
        return prepare

    return register


@functools.cache
def data_of(name, count):
    return MODELS[name].simulate(count, seed=2).data


@functools.cache
def trained(method, name):
    count = 500 if MODELS[name].declared.trials and method is abi.npe else 2_000
    return method(MODELS[name], count, seed=1, epochs=5)


def bare_simulations(name, count):
    if name == "plain":
        return lambda: [noisy(RNG, theta) for theta in RNG.normal(size=count).tolist()]
    size = MODELS[name].prior.size + data_of(name, 1).size
    return lambda: RNG.standard_normal((count, size))


@case("simulate", KINDS + WIDE, [10, 100_000])
@case("simulate", ["10,000 trials"], [10, 5_000])
def simulate(name, count):
    return lambda: MODELS[name].simulate(count, seed=1), bare_simulations(name, count)


@case("rejection", KINDS + WIDE, [100, 100_000])
@case("rejection", KINDS[:3], [10_000_000])
@case("rejection", ["10,000 trials"], [2_000])
def rejection(name, count):
    observed, summary = data_of(name, 1)[0], "quantiles" if "trials" in name else None
    options = {"simulations": count, "keep": min(count // 10, 1_000), "summary": summary}
    return lambda: abi.rejection(MODELS[name], observed, **options), bare_simulations(name, count)


@case("rejection_many", ["ready"], [2, 10_000])
def rejection_many(name, count):
    table = MODELS[name].simulate(100_000, seed=1)
    return lambda: abi.rejection_many(table, data_of(name, count), keep=100), None


@case("smc_abc", KINDS + WIDE, [2_000, 100_000])
@case("smc_abc", ["compiled"], [1_000_000])
def smc_abc(name, count):
    options = {"simulations": count, "particles": count // 20 if count < 20_000 else count // 100}
    observed = data_of(name, 1)[0]
    return lambda: abi.smc_abc(MODELS[name], observed, **options), bare_simulations(name, count)


@case("npe", KINDS, [100])
@case("npe", ["compiled", *WIDE], [10_000])
@case("npe", ["compiled"], [100_000])
@case("npe", ["10,000 trials"], [500])
def npe(name, count):
    return lambda: abi.npe(MODELS[name], count, seed=1), None


@case("sample", ["compiled", *WIDE, "10,000 trials"], [1, 1_000, 100_000])
def sample(name, draws):
    posterior, observed = trained(abi.npe, name), data_of(name, 1)[0]
    return lambda: posterior.sample(observed, draws, outside="extrapolate"), None


@case("sample_many, 10 draws each", ["compiled", *WIDE], [2, 100_000])
@case("sample_many, 10 draws each", ["10,000 trials"], [1_000])
def sample_many(name, count):
    posterior, data = trained(abi.npe, name), data_of(name, count)
    return lambda: posterior.sample_many(data, 10, outside="extrapolate"), None


@case("log_prob", ["compiled", *WIDE], [1, 100_000])
def log_prob(name, count):
    posterior, rows = trained(abi.npe, name), MODELS[name].prior.sample(count, seed=1)
    return lambda: posterior.log_prob(rows, data_of(name, 1)[0], outside="extrapolate"), None


@case("save and load", ["compiled", "1,000 columns"], [1])
def save_and_load(name, _):
    posterior, folder = trained(abi.npe, name), tempfile.TemporaryDirectory()

    def job(write, read):
        path = Path(folder.name, "posterior")
        write(path)
        return read(path)

    content = job(posterior.save, Path.read_bytes)
    bare = functools.partial(job, lambda path: path.write_bytes(content), Path.read_bytes)
    return functools.partial(job, posterior.save, abi.load), bare


@case("focus", ["compiled"], [200, 8_000])
def focus(name, count):
    posterior = trained(abi.npe, name)
    return lambda: posterior.focus(MODELS[name], 0.5, count, seed=1), None


@case("diagnose", ["compiled", *WIDE, "10,000 trials"], [50, 1_000])
@case("diagnose", ["compiled"], [10_000])
def diagnose(name, count):
    posterior, data = trained(abi.npe, name), data_of(name, count)
    bare = functools.partial(posterior.sample_many, data, outside="extrapolate")
    return lambda: abi.diagnose(posterior, MODELS[name], seed=1, simulations=count), bare


@case("predictive", MODELS, [1_000])
def predictive(name, count):
    model, observed = MODELS[name], data_of(name, 1)[0]
    draws = abi.Draws(model.prior, model.prior.sample(count, seed=1))
    return lambda: abi.predictive(model, draws, observed, seed=1), bare_simulations(name, count)


@case("summary", ["compiled", "50 parameters"], [10, 100_000])
def summary(name, count):
    draws = abi.Draws(MODELS[name].prior, MODELS[name].prior.sample(count, seed=1))
    return draws.summary, lambda: np.sort(np.asarray(draws), axis=0)


@case("nle", KINDS, [100])
@case("nle", ["compiled", "50 parameters"], [10_000])
def nle(name, count):
    return lambda: abi.nle(MODELS[name], count, seed=1), None


LIKELIHOODS = {
    "nle": lambda name: trained(abi.nle, name),
    "kde": lambda name: abi.kde_likelihood(MODELS[name]),
    "synthetic": lambda name: abi.synthetic_likelihood(MODELS[name]),
}


def inference(method, kind, name, _):
    likelihood, observed = LIKELIHOODS[kind](name), data_of(name, 1)[0]
    return lambda: method(likelihood, observed, seed=1), None


for kind in LIKELIHOODS:
    for method in abi.mle, abi.mcmc:
        prepare = functools.partial(inference, method, kind)
        case(f"{method.__name__} on {kind}", ["compiled"], [1])(prepare)
case("mcmc on nle", ["50 parameters", "10,000 trials"], [1])(
    functools.partial(inference, abi.mcmc, "nle")
)


@case("mcmc_many on nle", ["compiled"], [2, 200])
def mcmc_many(name, count):
    likelihood = trained(abi.nle, name)
    return lambda: abi.mcmc_many(likelihood, data_of(name, count), seed=1, outside="nan"), None


def timed(job):
    """Its seconds in all, and inside the kernels."""
    backend, inside = cpu_backend(), 0.0
    launch = backend.launch

    def counted(*calls, **options):
        nonlocal inside
        start = time.perf_counter()
        launch(*calls, **options)
        inside += time.perf_counter() - start

    backend.launch, start = counted, time.perf_counter()
    try:
        job()
    finally:
        del backend.launch
    return time.perf_counter() - start, inside


def measured(call, name, size, prepare):
    job, bare = prepare(name, size)
    runs = [timed(job)]
    while len(runs) < 6 and (runs[-1][0] < LONG or (len(runs) == 1 and size < 1_000)):
        runs.append(timed(job))
    seconds, floor = min(runs)
    if bare:
        floor = min(timed(bare)[0] for _ in range(1 if seconds > LONG else 3))
    milliseconds = [1e3 * value for value in (runs[0][0], seconds, floor)]
    return [call, name, size, *milliseconds, "bare" if bare else "kernels", seconds / floor]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of 'call, model, size'")
    pattern, rows = parser.parse_args().pattern, []
    logging.disable(logging.WARNING)
    for one in CASES:
        if re.search(pattern, ", ".join(map(str, one[:3]))):
            rows.append(measured(*one))
            print(tabulate(rows[-1:], tablefmt="plain", floatfmt=",.2f"), flush=True)
    headers = ["Call", "Model", "Size", "First, ms", "Warm, ms", "Floor, ms", "Floor", "Ratio"]
    RESULTS.mkdir(parents=True, exist_ok=True)
    path = RESULTS / f"sweep_{cpu_backend().instruction_set}.md"
    path.write_text(tabulate(rows, headers, "github", floatfmt=",.2f", intfmt=",") + "\n")
    print(f"The table is in {path}")


if __name__ == "__main__":
    main()
