"""The plots of a ``Report``. The names of parameters that failed a check stand out."""

from collections.abc import Callable, Sequence

import numpy as np

from abi_fast.diagnostics.ranks import central, ecdf
from abi_fast.diagnostics.report import Report
from abi_fast.model.supports import Array
from abi_fast.plots import canvas
from abi_fast.plots.canvas import BLUE, GREEN, GREY, INK, ORANGE, Axes, Figure, Names

Panel = Callable[[Axes, Report, int], None]


def overview(report: Report, parameters: Names = None) -> Figure:
    """The verdict, over each parameter's calibration and recovery."""
    title = "Passed" if report.passed else f"Failed: {report.findings[0].text}"
    return _panels(report, parameters, [_calibration, _recovery], title)


def calibration(report: Report, parameters: Names = None) -> Figure:
    """Rank ECDFs less the uniform. An exact posterior's curve stays in the band 95% of the time."""
    return _panels(report, parameters, [_calibration], "Calibration of ranks")


def coverage(report: Report, parameters: Names = None) -> Figure:
    """How often intervals hold the truth, less their level; and the same for TARP's regions."""
    return _panels(report, parameters, [_coverage], "Coverage: below the band is overconfident")


def recovery(report: Report, parameters: Names = None) -> Figure:
    """Posterior means, with one sd either side, against the truth."""
    return _panels(report, parameters, [_recovery], "Recovery")


def contraction(report: Report, parameters: Names = None) -> Figure:
    """Each data set's z-score against its contraction (Schad, Betancourt and Vasishth, 2021)."""
    return _panels(report, parameters, [_contraction], "Contraction and z-scores")


def _panels(report: Report, parameters: Names, panels: Sequence[Panel], title: str) -> Figure:
    flagged = [column for finding in report.findings for column in finding.columns]
    shown = canvas.chosen(report.columns, parameters, flagged)
    figure, stacks = canvas.grid(len(shown), len(panels))
    for column, stack in zip(shown, stacks, strict=True):
        canvas.name_panel(stack[0], report.columns[column], report.columns[column] in flagged)
        for panel, axes in zip(panels, stack, strict=True):
            panel(axes, report, column)
    return canvas.finish(figure, title, len(shown), len(report.columns))


def _departures(axes: Axes, report: Report, curves: dict[str, Array]) -> None:
    levels, low, high = report.band
    axes.fill_between(levels, low - levels, high - levels, color=GREY, lw=0, label="95% band")
    for order, (label, ranks) in enumerate(curves.items()):
        departure = ecdf(ranks, levels)[:, 0] - levels
        colour, width = (BLUE, ORANGE, GREEN)[order], 1 if order else 1.8
        axes.plot(levels, departure, color=colour, lw=width, label=label, zorder=5 - order)
    reach = max(*np.abs(axes.get_ylim()), 1.5 * (high - levels).max())
    axes.set(xlim=(0, 1), ylim=(-reach, reach), xticks=[0, 0.5, 1])


def _calibration(axes: Axes, report: Report, column: int) -> None:
    curves = {
        "the parameter": report.ranks[:, column],
        "its error, given the data": report.data_ranks[:, column],
        "its spread, given the data": report.spread_ranks[:, column],
    }
    _departures(axes, report, curves)
    axes.set(xlabel="rank", ylabel="ECDF − rank")


def _coverage(axes: Axes, report: Report, column: int) -> None:
    curves = {
        "central intervals": central(report.ranks[:, column]),
        "all parameters (TARP)": report.tarp_ranks,
    }
    _departures(axes, report, curves)
    axes.set(xlabel="level", ylabel="coverage − level")


def _recovery(axes: Axes, report: Report, column: int) -> None:
    tables = report.truth, report.means, report.sds
    truth, means, sds = (canvas.thinned(table[:, column], 300) for table in tables)
    axes.vlines(truth, means - sds, means + sds, color=BLUE, alpha=0.15, lw=0.8)
    canvas.dots(axes, truth, means, BLUE, alpha=0.7)
    limits = canvas.limits_of(np.concatenate([truth, means]))
    axes.plot(limits, limits, color=INK, lw=0.8)
    axes.set(xlim=limits, ylim=limits, xlabel="truth", ylabel="posterior mean")
    canvas.note(axes, f"r = {report.figures['recovery'][column]:.2f}")


def _contraction(axes: Axes, report: Report, column: int) -> None:
    shrunk, scores = (canvas.thinned(t[:, column]) for t in (report.contraction, report.z_scores))
    axes.axhspan(-2, 2, color=GREY, alpha=0.6, lw=0, label="within 2 sd")
    # What lies farther out is drawn at the edge.
    canvas.dots(axes, shrunk.clip(-0.25), scores.clip(-6, 6), BLUE)
    axes.set(xlim=(-0.3, 1.05), ylim=(-6.3, 6.3), xlabel="contraction", ylabel="z-score")
