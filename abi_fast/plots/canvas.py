"""What the plots share: colours, grids of panels, and names drawn as plain text."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from abi_fast.model.supports import Array
from abi_fast.model.tables import listed

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

Axes: TypeAlias = "matplotlib.axes.Axes"
Figure: TypeAlias = "matplotlib.figure.Figure"
Names = str | Sequence[str] | None

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
GREY, INK = "#d4d4d4", "#222222"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SHOWN_BY_DEFAULT = 20
MOST_SHOWN = 40
MOST_POINTS = 2_000


def new_figure(width: float, height: float, **options: Any) -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), **options)


def grid(count: int, tiers: int = 1, width: float = 2.7) -> tuple[Figure, list[list[Axes]]]:
    """``tiers`` panels, one above another, for each of ``count`` things."""
    bands = math.ceil(count / (5 if width < 3 else 4))
    columns = math.ceil(count / bands)
    size = max(width * columns, 5), max(2.1 * bands * tiers + 0.7, 3.6)
    figure = new_figure(*size, layout="constrained")
    cells = figure.add_gridspec(bands * tiers, columns)
    places = (divmod(index, columns) for index in range(count))
    return figure, [
        [tidied(figure.add_subplot(cells[band * tiers + tier, column])) for tier in range(tiers)]
        for band, column in places
    ]


def tidied(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8, length=2)
    axes.locator_params(nbins=4)
    for axis in axes.xaxis, axes.yaxis:
        axis.label.set_fontsize(9)
        axis.get_offset_text().set_fontsize(8)
    return axes


def wrapped(name: str, width: int) -> str:
    return textwrap.fill(name, width, max_lines=3, placeholder="…")


def name_panel(axes: Axes, name: str, is_flagged: bool = False) -> None:
    weight, colour = ("bold", RED) if is_flagged else ("normal", INK)
    axes.set_title(wrapped(name, 28), fontsize=10, color=colour, fontweight=weight, **PLAIN)


def note(axes: Axes, text: str) -> None:
    """A few words in a panel's top left corner."""
    box = {"facecolor": "white", "alpha": 0.7, "edgecolor": "none", "pad": 1}
    axes.text(0.03, 0.98, text, transform=axes.transAxes, va="top", fontsize=8, bbox=box)


def finish(figure: Figure, title: str, shown: int, total: int) -> Figure:
    """Add the title, and one legend for all the panels."""
    title += f" ({shown:,} of {total:,} shown)" if shown < total else ""
    figure.suptitle(wrapped(title, int(11 * figure.get_figwidth())), fontsize=11, **PLAIN)
    if entries := legend_entries(figure):
        figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=int(figure.get_figwidth() / 2),
            frameon=False,
            fontsize=9,
        )
    return figure


def legend_entries(figure: Figure) -> dict[str, Any]:
    found = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    return {label: handle for pairs in found for handle, label in pairs}


def chosen(columns: Sequence[str], names: Names, first: Sequence[str] = ()) -> list[int]:
    """The positions of the named columns; by default ``first``, and then the leading ones."""
    if names is None:
        urgent = set(first)
        ranked = sorted(range(len(columns)), key=lambda index: columns[index] not in urgent)
        return sorted(ranked[:SHOWN_BY_DEFAULT])
    positions = []
    for name in [names] if isinstance(names, str) else names:
        found = [i for i, one in enumerate(columns) if one == name or one.startswith(f"{name}[")]
        if not found:
            raise ValueError(f"{name!r} is not among the parameters, {listed(columns)}")
        positions += found
    if not 1 <= len(positions) <= MOST_SHOWN:
        raise ValueError(f"a plot shows 1 to {MOST_SHOWN} parameters, not {len(positions):,}")
    return positions


def thinned(rows: Array, most: int = MOST_POINTS) -> Array:
    return rows[:: max(math.ceil(len(rows) / most), 1)]


def limits_of(values: Array, margin: float = 0.05) -> tuple[float, float]:
    """A range that holds the values, less the far end of a heavy tail."""
    least, low, high, greatest = np.quantile(values, [0, 0.02, 0.98, 1]).tolist()
    if high > low:
        least, greatest = max(least, low - (high - low) / 2), min(greatest, high + (high - low) / 2)
    room = margin * (greatest - least) or 0.05 * abs(least) or 0.5
    return least - room, greatest + room


def is_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all() and np.abs(values).max() < 2**40)


def bin_edges(values: Array, low: float, high: float) -> Array:
    """Values on a lattice, such as counts and shares, fall evenly into their bins."""
    bins = min(max(round(math.sqrt(len(values))), 10), 50)
    distinct = np.unique(values)
    spacing = 1.0 if is_whole(values) else np.diff(distinct).min(initial=np.inf)
    if not (high - low) / 1_000 < spacing < np.inf:
        return np.linspace(low, high, bins + 1)
    step = spacing * math.ceil((high - low) / spacing / bins)
    start = distinct[0] + spacing * (round((low - distinct[0]) / spacing) - 0.5)
    return start + step * np.arange(math.ceil((high - start) / step) + 1)


def histogram(axes: Axes, values: Array, edges: Array, **style: Any) -> float:
    """Draw the share of all the values that is in each bin, and return the greatest."""
    shares = np.histogram(values, edges)[0] / len(values)
    axes.stairs(shares, edges, fill=True, **style)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return float(shares.max())


def dots(axes: Axes, x: Array, y: Array, colour: str, size: float = 3, alpha: float = 0.4) -> None:
    axes.plot(x, y, "o", color=colour, ms=size, alpha=alpha, markeredgewidth=0, rasterized=True)
