"""The joint distribution of draws, two parameters at a time."""

import math
from typing import Any

import numpy as np

from abi_fast.draws import Draws
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.plots import canvas
from abi_fast.plots.canvas import BLUE, GREY, PLAIN, RED, Axes, Figure, Names

PRIOR_VALUES = 1_000_000
MOST_LABELS = 12


def pairs(
    draws: Draws, parameters: Names = None, *, truth: Any = None, zoom: bool = True
) -> Figure:
    """Each parameter and each pair, over the prior. Without ``zoom``, axes span the whole prior."""
    prior, values = draws.prior, one_dataset(draws)
    shown = canvas.chosen(prior.columns, parameters)
    marked = np.empty((0, prior.size)) if truth is None else prior.as_matrix(truth)
    count = min(PRIOR_VALUES // prior.size, 50_000) if prior.can_sample else 0
    behind = prior.sample(count, seed=0) if count else np.empty((0, prior.size))
    panels = [_Scale(prior, at, values[:, at], behind[:, at], marked[:, at], zoom) for at in shown]

    size = len(panels)
    side = min(max(8 / size, 0.95), 2.6)
    left, bottom, margin = 1.1, 1.1, 0.25
    width, height = left + side * size + margin + 1.5 * (size == 1), bottom + side * size + margin
    figure = canvas.new_figure(width, height)
    for row, down in enumerate(panels):
        for column, across in enumerate(panels[: row + 1]):
            corner = (left + column * side) / width, (bottom + (size - 1 - row) * side) / height
            axes = figure.add_axes((*corner, 0.93 * side / width, 0.93 * side / height))
            axes.spines[["top", "right"]].set_visible(False)
            if row == column:
                across.draw_alone(axes)
            else:
                across.draw_against(down, axes, side)
            across.label(axes.xaxis, row == size - 1, side)
            down.label(axes.yaxis, column == 0 and row > 0, side)
    figure.align_labels()
    title = [f"{size:,} of {prior.size:,} shown"] if size < prior.size else []
    title += ["The data are atypical"] if draws.atypical else []
    beside_first = (left + side) / width, 1 - margin / height
    entries = canvas.legend_entries(figure)
    figure.legend(
        entries.values(),
        entries,
        frameon=False,
        title="\n".join(title),
        loc="upper left",
        bbox_to_anchor=beside_first,
    )
    return figure


def one_dataset(draws: Draws) -> Array:
    """The values, if they can be plotted."""
    if draws.is_many:
        raise ValueError("these draws are of many data sets: plot one of them, as draws[0]")
    if not len(draws) or not np.isfinite(np.asarray(draws)).all():
        raise ValueError("there is nothing to plot: the draws are empty or NaN")
    return np.asarray(draws)


class _Scale:
    """One parameter's values and range, for every panel that shows it."""

    def __init__(
        self, prior: Prior, column: int, values: Array, behind: Array, marked: Array, zoom: bool
    ) -> None:
        self.name, self.values = prior.columns[column], values
        self.behind, self.marked = behind, marked
        self.labels = prior.labels(self.name) if self.name in prior.shapes else ()
        low, high = canvas.limits_of(values, 0.25)
        if len(behind):
            low = max(low, min(behind.min(), values.min()))
            high = min(high, max(behind.max(), values.max()))
        ends = [low, high, *(marked - 0.1 * (high - low)), *(marked + 0.1 * (high - low))]
        ends += [0, len(self.labels) - 1] if self.labels else []
        ends += canvas.limits_of(behind, 0) if len(behind) and not zoom else ()
        low, high = min(ends), max(ends)
        self.is_whole = canvas.is_whole(values)
        room = 0.5 if self.is_whole else 0.05 * abs(low) * (low == high)
        self.limits = low - room, high + room
        self.edges = canvas.bin_edges(values, *((low, high) if high > low else self.limits))
        # Whole numbers are spread out, so that their points do not hide each other.
        rng, reach = np.random.default_rng(column), 0.3 * self.is_whole
        self.points = [
            some + rng.uniform(-reach, reach, len(some))
            for some in map(canvas.thinned, (behind, values))
        ]

    def draw_alone(self, axes: Axes) -> None:
        if len(self.behind):
            canvas.histogram(axes, self.behind, self.edges, color=GREY, label="prior")
        canvas.histogram(axes, self.values, self.edges, color=BLUE, alpha=0.75, label="posterior")
        for value in self.marked:
            axes.axvline(value, color=RED, linewidth=1.5, label="truth")
        axes.set_xlim(self.limits)

    def draw_against(self, down: "_Scale", axes: Axes, side: float) -> None:
        size = 1 + 0.7 * side
        canvas.dots(axes, self.points[0], down.points[0], GREY, size, 0.7)
        canvas.dots(axes, self.points[1], down.points[1], BLUE, size, 0.3)
        if len(self.marked):
            axes.plot(self.marked, down.marked, "P", color=RED, mec="white", ms=3.5 * size)
        axes.set(xlim=self.limits, ylim=down.limits)

    def label(self, axis: Any, is_outer: bool, side: float) -> None:
        if not is_outer:
            axis.set_ticks([])
            return
        is_cramped = side < 1.5
        angle = 45 if is_cramped and axis.axis_name == "x" else 0
        axis.set_tick_params(labelsize=8, length=2, labelrotation=angle)
        axis.set_label_text(canvas.wrapped(self.name, int(12 * side)), fontsize=10, **PLAIN)
        if 0 < len(self.labels) <= MOST_LABELS:
            texts = [canvas.wrapped(str(label), 10) for label in self.labels]
            axis.set_ticks(range(len(texts)), texts, **PLAIN)
        else:
            axis.get_major_locator().set_params(
                nbins=3 if is_cramped else 4, prune="upper", integer=self.is_whole
            )
            # In full: a shared exponent or offset has no room between the panels.
            low, high = self.limits
            digits = max(math.ceil(math.log10(max(-low, high) / (high - low))) + 3, 5)
            axis.set_major_formatter(lambda value, _: _tick(value, digits, high - low))


def _tick(value: float, digits: int, span: float) -> str:
    return f"{value if abs(value) > 1e-9 * span else 0:.{digits}g}".replace("-", "−")
