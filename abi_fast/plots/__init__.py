"""Plots, each of which returns its Matplotlib figure. They need ``abi_fast[plot]``.

``parameters=`` chooses parameters or their elements by name.
"""

from abi_fast.plots.draws import pairs
from abi_fast.plots.progress import generations, loss, traces
from abi_fast.plots.replicates import predictive
from abi_fast.plots.report import calibration, contraction, coverage, overview, recovery

__all__ = [
    "calibration",
    "contraction",
    "coverage",
    "generations",
    "loss",
    "overview",
    "pairs",
    "predictive",
    "recovery",
    "traces",
]
