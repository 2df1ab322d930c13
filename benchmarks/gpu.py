"""The GPU's figures beside their peers'. ``make gpu-check`` ends by running this."""

import math
import os

import cupy
import numpy as np

import abi_fast as abi
from benchmarks.peers import best_seconds

FEATURES, CONTEXT = 5, 8
SHAPE = {"layers": 6, "width": 64, "depth": 2}
STEPS = 1_000
DRAWS = 2**26
SIMULATIONS, CHUNK, EPSILON = 2**32, 2**24, 0.002


def rate(count, work):
    def finished():
        work()
        cupy.cuda.get_current_stream().synchronize()

    return count / best_seconds(finished)


def table(rows):
    rng = np.random.default_rng(1)
    context = rng.standard_normal((rows, CONTEXT), np.float32)
    return np.sin(context[:, :1]) + rng.standard_normal((rows, FEATURES), np.float32) / 2, context


def training(batch_size):
    from benchmarks.peers import jax_flow

    rows = table(STEPS * batch_size)
    flow, (x, context) = abi.Flow(FEATURES, CONTEXT, **SHAPE, seed=1), map(cupy.asarray, rows)
    own = rate(len(x), lambda: flow.fit(x, context, 1, batch_size, progress=False))
    peer = jax_flow.training_rate(*rows, **SHAPE, batch_size=batch_size)
    return f"Flow training rows/s, batch {batch_size:,}", own, "jitted JAX", peer, 3


def sampling():
    flow = abi.Flow(FEATURES, CONTEXT, **SHAPE, seed=1).fit(*table(5_000), 1, progress=False)
    context = cupy.asarray(table(DRAWS // 64)[1])
    own = rate(DRAWS, lambda: flow.sample(context, draws=64))
    return "Flow draws/s", own, "the target", 200e6, 1


def moons_in_arrays(rng):
    """The parameters of one chunk's simulations that lie near the origin."""
    first, second, turn = (rng.random(CHUNK, np.float32) * 2 - 1 for _ in range(3))
    radius = 0.1 + 0.01 * rng.standard_normal(CHUNK, np.float32)
    x = radius * cupy.cos(math.pi / 2 * turn) + 0.25 - abs(first + second) / math.sqrt(2)
    y = radius * cupy.sin(math.pi / 2 * turn) + (second - first) / math.sqrt(2)
    near = x * x + y * y <= EPSILON**2
    return first[near], second[near]


def rejection():
    model, observed = abi.models.two_moons(), cupy.zeros(2)
    options = {"simulations": SIMULATIONS, "epsilon": EPSILON, "progress": False}
    own = rate(SIMULATIONS, lambda: abi.rejection(model, observed, **options))
    rng = cupy.random.default_rng(1)
    peer = rate(16 * CHUNK, lambda: [moons_in_arrays(rng) for _ in range(16)])
    return "Two-moons rejection, simulations/s", own, "CuPy arrays", peer, 10


def main():
    # JAX would otherwise take three quarters of the memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_PLATFORMS"] = "cuda"
    abi.show_config()
    print("\n| Measure | abi_fast | Against | Its figure | Ratio | Target |\n" + "|---" * 6 + "|")
    for measure in sampling, rejection, lambda: training(256), lambda: training(4_096):
        name, own, other, peer, target = measure()
        verdict = f"{target}x" if own / peer >= target else f"{target}x, missed"
        print(f"| {name} | {own:,.0f} | {other} | {peer:,.0f} | {own / peer:.2f}x | {verdict} |")


if __name__ == "__main__":
    main()
