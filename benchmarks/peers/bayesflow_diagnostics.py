"""BayesFlow's default diagnostics."""

import time

from bayesflow.diagnostics import metrics

from benchmarks.peers.bayesflow_npe import make_workflow


def rates(parameters, data, draws):
    """Data sets a second, in batches of 100 that have already been compiled."""
    workflow = make_workflow("normal", None, None)
    workflow.fit_offline(
        {"theta": parameters[:64], "x": data[:64]}, epochs=1, batch_size=64, verbose=0
    )

    def seconds(count):
        start = time.perf_counter()
        table = {"theta": parameters[:count], "x": data[:count]}
        workflow.compute_default_diagnostics(table, draws, estimator_kwargs={"batch_size": 100})
        return time.perf_counter() - start

    seconds(100)
    return {"compute_default_diagnostics": len(data) / seconds(len(data))}


def figures(truth, draws):
    return {
        "coverage_errors": metrics.calibration_error(draws, truth, aggregation=None)["values"],
        "contraction": metrics.posterior_contraction(draws, truth)["values"],
        "z_scores": metrics.posterior_z_score(draws, truth, aggregation=None)["values"],
    }
