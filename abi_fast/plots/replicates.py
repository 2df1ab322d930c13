"""Observed data among their posterior predictive replicates."""

import numpy as np

from abi_fast.diagnostics.predictive import PredictiveCheck
from abi_fast.model.columns import Category
from abi_fast.model.supports import Array
from abi_fast.plots import canvas
from abi_fast.plots.canvas import BLUE, INK, Axes, Figure

MOST_COLUMNS = 5
MOST_STATISTICS = 15


def predictive(check: PredictiveCheck) -> Figure:
    """Each column's distribution over trials or course over steps, and then the statistics.

    Where statistics are many, those that fit least well are shown.
    """
    layout, names = check.layout, check.worst(MOST_STATISTICS)
    outputs = range(layout.output_size if layout.lengths else 0)
    columns = [at for at in outputs if not isinstance(layout.kinds[at], Category)][:MOST_COLUMNS]
    is_vector = not layout.lengths and layout.output_size > MOST_STATISTICS
    figure, stacks = canvas.grid(is_vector + len(columns) + len(names))
    panels = (axes for (axes,) in stacks)
    if is_vector:
        _course(next(panels), "the data", check.values[:, 0], "column")
    for column in columns:
        name, values = layout.columns[column], check.values[..., column]
        if layout.steps:
            _course(next(panels), name, values, "step")
        else:
            _distribution(next(panels), name, values)
    for name, axes in zip(names, panels, strict=True):
        observed, replicates = check.statistics[name]
        low, high = canvas.limits_of(replicates)
        edges = canvas.bin_edges(replicates, min(low, observed), max(high, observed))
        peak = canvas.histogram(axes, replicates, edges, color=BLUE, alpha=0.5, label="replicates")
        axes.axvline(observed, ymax=0.87, color=INK, label="observed")
        axes.set_ylim(0, 1.2 * peak)
        canvas.name_panel(axes, name, name in check.misfits)
        canvas.note(axes, f"p = {check.p_values[name]:.3f}")
    title = f"Predictive check: {'passed' if check.passed else 'failed'}"
    return canvas.finish(figure, title, len(names), len(check.statistics))


def _course(axes: Axes, name: str, values: Array, unit: str) -> None:
    places = canvas.thinned(np.arange(values.shape[1]), 500)
    _ribbon(axes, name, places, values[:, places])
    axes.set_xlabel(unit)


def _distribution(axes: Axes, name: str, values: Array) -> None:
    values = canvas.thinned(values)
    present = values[np.isfinite(values)]
    limits = canvas.limits_of(canvas.thinned(present, 10**5)) if len(present) else (0, 1)
    own = values[0][np.isfinite(values[0])]
    ends = [*limits, *(canvas.limits_of(own) if len(own) else ())]
    points = np.linspace(min(ends), max(ends), 200)
    counts = np.array([row.searchsorted(points, "right") for row in np.sort(values)])
    _ribbon(axes, name, points, counts / np.isfinite(values).sum(axis=1).clip(1)[:, None])
    axes.set_ylabel("ECDF")


def _ribbon(axes: Axes, name: str, x: Array, curves: Array) -> None:
    """The first curve, over the central 95% and 50% of the others."""
    others = curves[1:]
    known = ~np.isnan(others).all(axis=0)
    limits = np.nanquantile(others[:, known], [[0.025, 0.975], [0.25, 0.75]], axis=0)
    for low, high in limits:
        axes.fill_between(x[known], low, high, color=BLUE, alpha=0.3, lw=0)
    axes.plot(x, curves[0], color=INK, lw=1)
    canvas.name_panel(axes, name)
