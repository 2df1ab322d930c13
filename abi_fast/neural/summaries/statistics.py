"""Exact statistics of each data set, which a summary network gets beside the rows themselves.

Averages of learned features estimate a minimum or a quantile poorly, and a regression on these is
often most of the posterior.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.model.columns import Category
from abi_fast.model.design import Design
from abi_fast.model.layout import DataLayout
from abi_fast.neural.summaries.description import Description, Statistic, Table, log_of, settled
from abi_fast.neural.summaries.series import Series

# Beyond these, statistics that come in pairs of columns are left to the network.
MOST_CORRELATED = 12
MOST_REGRESSED = 64
MOST_SUBSETS = 12

MOST_MAGNIFIED = 4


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

    def of(
        self, block: Table, lengths: NDArray[Any], in_full: bool
    ) -> tuple[list[Statistic], list[Table]]:
        """The statistics; and the numeric columns standardised set by set, with onsets or spectra.

        Unless ``in_full``, only the first statistics, which are those of single columns.
        """
        with np.errstate(all="ignore"):
            numeric = block[self.numeric]
            overall = Description(numeric)
            found = [Statistic("log count", np.log(lengths))]
            for index, column in enumerate(self.numeric):
                if column < self._varying:
                    found += overall.statistics(index, self.layout.columns[column])
            found += self._shares(block, lengths)
            if not in_full:
                return found, []
            found += self._by_category(block)
            relations, series = self._relations(block, lengths, overall)
            found += relations
            outputs = sum(column < self.layout.output_size for column in self.numeric)
            if self.layout.trials:
                others = overall.near_lower_edge(numeric[: min(outputs, MOST_MAGNIFIED)])
            else:
                others = series.spectra() if series else numeric[:0]
            numeric -= overall.median[..., None]
            numeric /= overall.robust_sd[..., None]
            return found, [*numeric, *others]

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
                yield Statistic(f"log sd of {subject}", log_of(within.sd[index]))

    def _relations(
        self, block: Table, lengths: NDArray[Any], numeric: Description
    ) -> tuple[list[Statistic], Series | None]:
        """Between columns, and between steps."""
        names = [self.layout.columns[column] for column in self._ordered]
        outputs = sum(column < self.layout.output_size for column in self._ordered)
        if not outputs or len(names) > MOST_REGRESSED or (len(names) == 1 and self.layout.trials):
            return [], None
        values = block[self._ordered]
        moments = numeric if self._ordered == self.numeric else Description(values)
        scores, found = moments.scores(values), []
        correlations = np.einsum("asr,bsr->sab", scores, scores) / lengths[:, None, None]
        pairs = zip(*np.triu_indices(len(names), 1), strict=True)
        for first, second in pairs if len(names) <= MOST_CORRELATED else ():
            if self._ordered[first] < self._varying:
                name = f"correlation of {names[first]} and {names[second]}"
                found.append(Statistic(name, settled(correlations[:, first, second])))
        if 0 < outputs * (len(names) - outputs) <= MOST_REGRESSED:
            found += _regressions(names, outputs, moments, correlations)
        if not self.layout.steps:
            return found, None
        own = slice(outputs)
        series = Series(names[own], scores[own], moments.sd[own], lengths, self.layout.steps)
        return [*found, *series.statistics()], series


def _regressions(
    names: list[str], outputs: int, moments: Description, correlations: Table
) -> Iterator[Statistic]:
    """Least squares of each output on all the covariates."""
    gram = correlations[:, outputs:, outputs:] + 1e-9 * np.eye(len(names) - outputs)
    crossed = correlations[:, outputs:, :outputs]
    standardised = np.linalg.solve(gram, crossed)
    for output, name in enumerate(names[:outputs]):
        slopes = settled(standardised[..., output]).T * moments.sd[output] / moments.sd[outputs:]
        for covariate, slope in zip(names[outputs:], slopes, strict=True):
            yield Statistic(f"slope of {name} on {covariate}", slope)
        explained = np.nansum(slopes * moments.mean[outputs:], axis=0)
        yield Statistic(f"intercept of {name}", moments.mean[output] - explained)
        left = correlations[:, output, output] - (standardised * crossed)[..., output].sum(axis=1)
        residual = moments.sd[output] * np.sqrt(np.maximum(left, 1e-8))
        yield Statistic(f"log residual sd of {name}", log_of(residual))


def _is(values: Table, code: float) -> NDArray[np.bool_]:
    return values.astype(np.float32) == np.float32(code)
