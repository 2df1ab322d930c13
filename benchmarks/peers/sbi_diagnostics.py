"""sbi's simulation-based calibration and TARP."""

import time

from sbi.diagnostics import check_sbc, run_sbc
from sbi.diagnostics.sbc import _run_sbc
from sbi.diagnostics.tarp import _run_tarp

from benchmarks.peers.sbi_npe import briefly_trained, tensor


def rates(parameters, data, draws):
    """Data sets a second for ranks, in the faster of two ways, and for ranks and their checks."""
    posterior = briefly_trained(parameters, data)
    parameters, data = tensor(parameters), tensor(data)

    def timed(count, is_batched):
        start = time.perf_counter()
        options = {"show_progress_bar": False, "use_batched_sampling": is_batched}
        result = run_sbc(parameters[:count], data[:count], posterior, draws, **options)
        return time.perf_counter() - start, result

    is_batched = timed(100, True)[0] < timed(100, False)[0]
    seconds, (ranks, averaged) = timed(len(data), is_batched)
    start = time.perf_counter()
    check_sbc(ranks, parameters, averaged, draws)
    checked = seconds + time.perf_counter() - start
    return {"run_sbc": len(data) / seconds, "run_sbc and check_sbc": len(data) / checked}


def figures(truth, draws, references):
    """What `run_sbc` and `run_tarp` compute once they have draws, which come in their own order."""
    truth, draws = tensor(truth), tensor(draws).transpose(0, 1)
    ranks = _run_sbc(truth, truth, draws, show_progress_bar=False)
    coverage, levels = _run_tarp(draws, truth, tensor(references), num_bins=20)
    return {"ranks": ranks.numpy(), "tarp": coverage.numpy(), "levels": levels.numpy()}
