"""Timing, and the one table that sets each figure beside its peer and its target."""

import json

import numpy as np
import pytest
from tabulate import tabulate

from benchmarks import RESULTS, peers

# Collecting doctests would import these, and the peers are not installed here.
collect_ignore = ["peers", "sbibm"]

ROWS = pytest.StashKey[dict]()
HEADERS = ["Measure", "abi_fast", "Against", "Its figure", "Unit", "Ratio", "Target", ""]


@pytest.fixture
def best_seconds(benchmark):
    """`best_seconds(job)` is the job's least time when warm. A benchmark may call it once."""

    def measure(job, rounds=3, warmup_rounds=1):
        benchmark.pedantic(job, rounds=rounds, warmup_rounds=warmup_rounds)
        return benchmark.stats.stats.min

    return measure


@pytest.fixture(scope="session")
def sgemm_flops():
    a, b, product = np.random.default_rng(1).random((3, 2560, 2560), np.float32)
    return 2 * len(a) ** 3 / peers.best_seconds(lambda: np.matmul(a, b, out=product), 5)


@pytest.fixture
def compare(request):
    """Add a row to the table. The ratio is above 1 where we are ahead, and `target` its least."""

    def add(measure, ours, peer, theirs, *, unit, target=None, lower_is_better=False):
        ratio = theirs / ours if lower_is_better else ours / theirs
        goal = (
            ["", ""] if target is None else [f"{target:g}", "met" if ratio >= target else "MISSED"]
        )
        row = [measure, _figure(ours), peer, _figure(theirs), unit, _figure(ratio), *goal]
        request.config.stash.setdefault(ROWS, {})[f"{measure} against {peer}"] = row

    return add


def pytest_terminal_summary(terminalreporter, config):
    """Print this run's rows, and keep the latest of every row in `speed.md`."""
    if rows := config.stash.get(ROWS, None):
        terminalreporter.section("beside the peers")
        terminalreporter.line(_table(rows))
        path = RESULTS / "speed.json"
        kept = (json.loads(path.read_text()) if path.exists() else {}) | rows
        RESULTS.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(kept, indent=1))
        path.with_suffix(".md").write_text(_table(kept) + "\n")


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(rows):
    return tabulate(rows.values(), HEADERS, tablefmt="github", disable_numparse=True)
