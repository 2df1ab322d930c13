"""Exact statistics of each data set, which a summary network gets beside the rows themselves.

Averages of learned features estimate a minimum or a quantile poorly, and a regression on these is
often most of the posterior. Arrays here are float64 ``(columns, data sets, rows)``, with NaN for a
missing value and past a data set's end. A statistic that a data set does not have is NaN.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.model.columns import Category
from abi_fast.model.design import Design
from abi_fast.model.layout import DataLayout

Table = NDArray[Any]

LEVELS = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
LOWER_QUARTILE, MEDIAN, UPPER_QUARTILE = 3, 4, 5
LAGS = (1, 2, 3, 4, 7, 12)
ORDERS = (2, 6, 12, 24)
RESPONSES = 3

# Beyond these, statistics that come in pairs of columns are left to the network.
MOST_CORRELATED = 12
MOST_REGRESSED = 64
MOST_SUBSETS = 12
MOST_ORDERS = 100
MOST_PROFILE_POINTS = 32


@dataclasses.dataclass(frozen=True)
class Statistic:
    """``is_checked`` if a value far from every simulation's is a reason to refuse the data."""

    name: str
    values: Table
    is_checked: bool = False


class Description:
    """The location and spread of the values along the last axis.

    What would be constant but for rounding is made exactly so, as scaling would magnify it.
    """

    def __init__(self, values: Table) -> None:
        ordered = np.sort(values)
        absent = np.isnan(ordered)
        self.count = values.shape[-1] - absent.sum(axis=-1)
        places = np.maximum(self.count - 1, 0)[..., None] * LEVELS
        below = np.take_along_axis(ordered, np.floor(places).astype(np.intp), -1)
        above = np.take_along_axis(ordered, np.ceil(places).astype(np.intp), -1)
        self.quantiles = below + (above - below) * (places % 1)
        self.median = self.quantiles[..., MEDIAN]
        extent = self.quantiles[..., -1] - self.quantiles[..., 0]
        ordered -= self.median[..., None]
        np.copyto(ordered, 0, where=absent)
        ordered /= np.where(extent > 0, extent, 1)[..., None]
        shift = ordered.sum(axis=-1) / self.count
        squares = np.einsum("...r,...r->...", ordered, ordered) / self.count
        self.mean = self.median + extent * _settled(shift)
        self.sd = extent * _settled(np.sqrt(np.maximum(squares - shift**2, 0)))

    @functools.cached_property
    def robust_sd(self) -> Table:
        """From the quartiles, or the sd where they tie."""
        spread = self.quantiles[..., UPPER_QUARTILE] - self.quantiles[..., LOWER_QUARTILE]
        return np.where(spread > 0, spread / 1.349, self.sd)

    def statistics(self, index: int, name: str, is_checked: bool) -> Iterator[Statistic]:
        quantiles, sd, scale = self.quantiles[index], self.sd[index], self.robust_sd[index]
        yield Statistic(f"median of {name}", self.median[index], is_checked)
        yield Statistic(f"minimum of {name}", quantiles[:, 0], is_checked)
        yield Statistic(f"maximum of {name}", quantiles[:, -1], is_checked)
        yield Statistic(f"log sd of {name}", _log(sd), is_checked)
        yield Statistic(f"mean of {name}", self.mean[index])
        yield Statistic(f"log robust sd of {name}", _log(scale))
        for level in 0, 1, 2, LOWER_QUARTILE, -2:
            distance = _settled((quantiles[:, level] - self.median[index]) / scale)
            yield Statistic(f"standardised quantile {LEVELS[level]:g} of {name}", distance)


class Statistics:
    """The statistics that suit a layout."""

    def __init__(self, layout: DataLayout) -> None:
        self.layout = layout
        labels = [kind.labels if isinstance(kind, Category) else () for kind in layout.kinds]
        self.numeric = [column for column, own in enumerate(labels) if not own]
        self._categories = [column for column, own in enumerate(labels) if own]
        self._ordered = [column for column, own in enumerate(labels) if len(own) <= 2]
        # A fixed design is the same in every data set, and is checked on its own.
        is_fixed = isinstance(layout.covariates, Design)
        self._varying = layout.output_size if is_fixed else len(labels)

    def of(self, block: Table, lengths: NDArray[Any]) -> tuple[list[Statistic], Table]:
        """The statistics, and the numeric columns standardised within each data set."""
        with np.errstate(all="ignore"):
            numeric = block[self.numeric]
            overall = Description(numeric)
            found = [Statistic("log count", np.log(lengths))]
            for index, column in enumerate(self.numeric):
                if column < self._varying:
                    found += overall.statistics(index, self.layout.columns[column], True)
            found += self._shares(block, lengths)
            found += self._by_category(block)
            found += self._relations(block, lengths)
            numeric -= overall.median[..., None]
            numeric /= overall.robust_sd[..., None]
        return found, numeric

    def _labels(self, column: int) -> Iterator[tuple[str, float]]:
        kind = self.layout.kinds[column]
        assert isinstance(kind, Category)
        for label, code in zip(kind.labels, kind.codes, strict=True):
            yield f"{self.layout.columns[column]} = {label}", code

    def _shares(self, block: Table, lengths: NDArray[Any]) -> Iterator[Statistic]:
        for column, kind in enumerate(self.layout.kinds[: self._varying]):
            if kind.missing:
                share = 1 - (~np.isnan(block[column])).sum(axis=-1) / lengths
                yield Statistic(f"share of {self.layout.columns[column]} missing", share, True)
            for name, code in self._labels(column) if column in self._categories else ():
                count = _is(block[column], code).sum(axis=-1)
                yield Statistic(f"share of {name}", count / lengths, True)
                yield Statistic(f"log odds of {name}", np.log((count + 1) / (lengths - count + 1)))

    def _by_category(self, block: Table) -> Iterator[Statistic]:
        outputs = [column for column in self.numeric if column < self.layout.output_size]
        subsets = [
            (column, *label) for column in self._categories for label in self._labels(column)
        ]
        if not 0 < len(outputs) * len(subsets) <= MOST_SUBSETS:
            return
        values = block[outputs]
        for column, name, code in subsets:
            within = Description(np.where(_is(block[column], code), values, np.nan))
            for index, output in enumerate(outputs):
                subject = f"{self.layout.columns[output]} where {name}"
                yield Statistic(f"mean of {subject}", within.mean[index])
                yield Statistic(f"median of {subject}", within.median[index])
                yield Statistic(f"minimum of {subject}", within.quantiles[index, :, 0])
                yield Statistic(f"log sd of {subject}", _log(within.sd[index]))

    def _relations(self, block: Table, lengths: NDArray[Any]) -> Iterator[Statistic]:
        """Between columns, and between steps. A missing value counts as its column's mean."""
        names = [self.layout.columns[column] for column in self._ordered]
        outputs = sum(column < self.layout.output_size for column in self._ordered)
        if not 0 < len(names) <= MOST_REGRESSED or (len(names) == 1 and self.layout.trials):
            return
        values = block[self._ordered]
        moments = Description(values)
        scores = (values - moments.mean[..., None]) / moments.sd[..., None]
        np.copyto(scores, 0, where=~np.isfinite(scores))
        correlations = np.einsum("asr,bsr->sab", scores, scores) / lengths[:, None, None]
        if len(names) <= MOST_CORRELATED:
            for first, second in zip(*np.triu_indices(len(names), 1), strict=True):
                if self._ordered[first] < self._varying:
                    name = f"correlation of {names[first]} and {names[second]}"
                    yield Statistic(name, _settled(correlations[:, first, second]))
        if 0 < outputs * (len(names) - outputs) <= MOST_REGRESSED:
            yield from _regressions(names, outputs, moments, correlations)
        if self.layout.steps and outputs:
            order = min(self.layout.steps[1] // 4, MOST_ORDERS // outputs)
            yield from _memory(
                names[:outputs], moments.sd[:outputs], scores[:outputs], lengths, order
            )
            points = min(MOST_PROFILE_POINTS // 2, MOST_PROFILE_POINTS // outputs)
            points = min(points, self.layout.steps[0])
            yield from _profiles(names[:outputs], scores, lengths, points)


def _regressions(
    names: list[str], outputs: int, moments: Description, correlations: Table
) -> Iterator[Statistic]:
    """Least squares of each output on all the covariates."""
    gram = correlations[:, outputs:, outputs:] + 1e-9 * np.eye(len(names) - outputs)
    crossed = correlations[:, outputs:, :outputs]
    standardised = np.linalg.solve(gram, crossed)
    for output, name in enumerate(names[:outputs]):
        slopes = _settled(standardised[..., output]).T * moments.sd[output] / moments.sd[outputs:]
        for covariate, slope in zip(names[outputs:], slopes, strict=True):
            yield Statistic(f"slope of {name} on {covariate}", slope)
        explained = np.nansum(slopes * moments.mean[outputs:], axis=0)
        yield Statistic(f"intercept of {name}", moments.mean[output] - explained)
        left = correlations[:, output, output] - (standardised * crossed)[..., output].sum(axis=1)
        residual = moments.sd[output] * np.sqrt(np.maximum(left, 1e-8))
        yield Statistic(f"log residual sd of {name}", _log(residual))


def _memory(
    names: list[str], sds: Table, scores: Table, lengths: NDArray[Any], highest_order: int
) -> Iterator[Statistic]:
    """Autocorrelations, and the impulse responses and noise of long autoregressions.

    Those responses estimate a moving average far better than autocorrelations do (Durbin, 1959).
    """
    orders = [order for order in ORDERS if order <= highest_order] or [1]
    padded = np.pad(scores, [(0, 0), (0, 0), (0, orders[-1])])
    rows = scores.shape[-1]
    lagged = (padded[..., lag : lag + rows] for lag in range(1, orders[-1] + 1))
    correlations = _settled(np.array([np.vecdot(scores, one) for one in lagged]) / lengths)
    for lag in (lag for lag in LAGS if lag <= orders[-1]):
        for name, values in zip(names, correlations[lag - 1], strict=True):
            yield Statistic(f"autocorrelation of {name} at lag {lag}", values)
    # Levinson's recursion, for every data set and column at once.
    coefficients, noise = correlations[:0], np.ones_like(sds)
    for order, correlation in enumerate(correlations, 1):
        predicted = (coefficients[::-1] * correlations[: order - 1]).sum(axis=0)
        partial = (correlation - predicted) / noise
        coefficients = np.concatenate([coefficients - partial * coefficients[::-1], [partial]])
        noise = noise * (1 - partial**2)
        if order not in orders:
            continue
        responses = [np.ones_like(sds)]
        for _ in range(min(order, RESPONSES)):
            responses.insert(0, (coefficients[: len(responses)] * responses).sum(axis=0))
        for column, name in enumerate(names):
            subject = f"{name} as AR({order})"
            yield Statistic(f"log noise of {subject}", _log(sds * np.sqrt(noise))[column])
            for lag, response in enumerate(responses[-2::-1], 1):
                yield Statistic(f"response of {subject} at lag {lag}", response[column])


def _profiles(
    names: list[str], scores: Table, lengths: NDArray[Any], points: int
) -> Iterator[Statistic]:
    """The means of a series over ``points`` equal stretches of it."""
    edges = lengths[:, None] * np.arange(points + 1) // max(points, 1)
    for column, name in enumerate(names if points else ()):
        sums = np.pad(scores[column].cumsum(axis=-1), [(0, 0), (1, 0)])
        means = _settled(np.diff(np.take_along_axis(sums, edges, -1)) / np.diff(edges))
        for point, mean in enumerate(means.T):
            yield Statistic(f"standardised mean of {name} over stretch {point}", mean)


def _is(values: Table, code: float) -> NDArray[np.bool_]:
    return values.astype(np.float32) == np.float32(code)


def _settled(ratio: Table) -> Table:
    """A ratio near 1 in size, without the last bits that the order of a sum decides."""
    return np.round(ratio, 9)


def _log(spread: Table) -> Table:
    return np.log(np.where(spread > 0, spread, np.nan))
