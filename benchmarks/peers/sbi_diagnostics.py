"""sbi's simulation-based calibration and TARP."""

import time

from sbi.diagnostics import run_sbc
from sbi.diagnostics.sbc import _run_sbc
from sbi.diagnostics.tarp import _run_tarp

from benchmarks.peers.sbi_npe import briefly_trained, tensor


def rates(parameters, data, draws):
    """Data sets a second through `run_sbc` alone, in the faster of its two ways of sampling."""
    posterior = briefly_trained(parameters, data)

    def seconds(count, is_batched):
        start = time.perf_counter()
        tables = tensor(parameters[:count]), tensor(data[:count])
        run_sbc(*tables, posterior, draws, show_progress_bar=False, use_batched_sampling=is_batched)
        return time.perf_counter() - start

    is_batched = seconds(100, True) < seconds(100, False)
    return {"report": len(data) / seconds(len(data), is_batched)}


def figures(truth, draws, references):
    """What `run_sbc` and `run_tarp` compute once they have draws, which come in their own order."""
    truth, draws = tensor(truth), tensor(draws).transpose(0, 1)
    ranks = _run_sbc(truth, truth, draws, show_progress_bar=False)
    coverage, levels = _run_tarp(draws, truth, tensor(references), num_bins=20)
    return {"ranks": ranks.numpy(), "tarp": coverage.numpy(), "levels": levels.numpy()}
