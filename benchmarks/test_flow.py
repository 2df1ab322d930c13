"""One bare flow against the processor's matrix product, sbi and FlowJAX."""

from functools import cache

import numpy as np
import pytest

import abi_fast as abi
from benchmarks import peers

BATCH = 256
LAYERS, DEPTH = 6, 2
JOBS = ["training", "sampling"]
# Features, context and width.
SHAPES = [
    (2, 2, 64),
    (2, 100, 64),
    (5, 8, 64),
    (20, 2, 64),
    (10, 20, 96),
    (2, 2, 128),
    (20, 100, 128),
]


def table(rows, features, context):
    """Features that depend on a context, of which every row differs."""
    rng = np.random.default_rng(1)
    given = rng.standard_normal((rows, context), np.float32)
    return np.sin(given[:, :1]) + rng.standard_normal((rows, features), np.float32) / 2, given


def make_flow(features, context, width):
    return abi.Flow(features, context, layers=LAYERS, width=width, depth=DEPTH, seed=1)


@pytest.fixture
def rate(best_seconds):
    """Rows a second in a job, timed on about 20 GFLOP of it."""

    def measure(job, features, context, width):
        flow = make_flow(features, context, width)
        rows = BATCH * round(20e9 / (flop_per_row(job, flow) * BATCH))
        x, given = table(rows, features, context)
        if job == "training":
            return rows / best_seconds(lambda: flow.fit(x, given, epochs=1, batch_size=BATCH), 5)
        flow.fit(x[: 20 * BATCH], given[: 20 * BATCH], epochs=1, batch_size=BATCH)
        return rows / best_seconds(lambda: flow.sample(given, draws=1), 5)

    return measure


def flop_per_row(job, flow):
    return {"training": 6, "sampling": 2}[job] * flow.n_weights


@pytest.mark.parametrize(("features", "context", "width"), SHAPES)
@pytest.mark.parametrize("job", JOBS)
def test_sgemm(job, features, context, width, rate, sgemm_flops, compare):
    shape = features, context, width
    flops = rate(job, *shape) * flop_per_row(job, make_flow(*shape))
    measure = f"Flow {job}, {features} features, {context} context, width {width}"
    compare(measure, flops / 1e9, "OpenBLAS sgemm", sgemm_flops / 1e9, unit="GFLOP/s", target=0.55)


@pytest.mark.parametrize(("features", "context"), [(2, 2), (5, 8)])
def test_sbi_training(features, context, rate, compare):
    x, given = table(10 * BATCH, features, context)
    theirs = peers.fastest("sbi_npe.training_rate", x=x, context=given, batch_size=BATCH)
    weights = {width: make_flow(features, context, width).n_weights for width in range(32, 160, 8)}
    width = min(weights, key=lambda width: abs(weights[width] - theirs["weights"]))
    x, given = table(40 * BATCH, features, context)
    whole = peers.fastest("sbi_npe.trainer_rate", x=x, context=given, batch_size=BATCH, epochs=3)
    measure = f"Flow training, {features} features, {weights[width]:,} weights"
    ours = rate("training", features, context, width)
    for part, rates in ("bare steps", theirs), ("train()", whole):
        peer = f"sbi nsf's {part}, {theirs['weights']:,} weights"
        compare(measure, ours, peer, rates["training"], unit="rows/s", target=70)


@cache
def flowjax_rates(features, context, width):
    x, given = table(64 * BATCH, features, context)
    shape = {"layers": LAYERS, "width": width, "depth": DEPTH}
    return peers.fastest("flowjax_flow.rates", x=x, context=given, batch_size=BATCH, **shape)


@pytest.mark.parametrize(("features", "context", "target"), [(2, 2, 4), (5, 8, 7)])
@pytest.mark.parametrize("job", JOBS)
def test_flowjax(job, features, context, target, rate, compare):
    theirs = flowjax_rates(features, context, 64)[job]
    ours = rate(job, features, context, 64)
    compare(
        f"Flow {job}, {features} features", ours, "FlowJAX", theirs, unit="rows/s", target=target
    )
