"""From ragged data sets to what a summary network reads: channels of rows, and exact statistics."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast import _native
from abi_fast.backends import Array
from abi_fast.model.columns import Real
from abi_fast.model.datasets import Datasets
from abi_fast.model.layout import DataLayout
from abi_fast.neural.encoding import ColumnEncoder, without_gaps
from abi_fast.neural.scaling import Scaling, evenly_spaced
from abi_fast.neural.summaries.description import Statistic
from abi_fast.neural.summaries.statistics import Statistics

BLOCK_VALUES = 2**17
MARGIN = 48
"""Zeros at each end of a channel, for the kernels' lags and overhanging vectors."""
LARGEST_CHANNEL = 30.0


@dataclasses.dataclass(frozen=True)
class EncodedRows:
    """``channels`` is float32 ``(channels, rows)``, and ``spans`` each set's first row and length.

    ``statistics`` are not scaled. They are data sets of one fixed shape, with the same context.
    """

    channels: Array
    spans: NDArray[np.int64]
    statistics: Datasets

    def __getitem__(self, sets: Any) -> "EncodedRows":
        return EncodedRows(self.channels, self.spans[sets], self.statistics[sets])


@dataclasses.dataclass(frozen=True)
class RowEncoder:
    """Each column is scaled as all simulations are, and a number also within its own data set."""

    layout: DataLayout
    scaling: Scaling

    @classmethod
    def fit(cls, layout: DataLayout, datasets: Datasets, sets: NDArray[Any], bend: bool) -> Self:
        """On rows from all over ``sets``."""
        assert datasets.offsets is not None
        some = sets[evenly_spaced(len(sets), len(layout.columns))]
        places = np.random.default_rng(0).random((max(20_000 // len(some), 1), len(some)))
        rows = datasets.offsets[some] + (places * datasets.lengths[some]).astype(np.intp)
        return cls(layout, Scaling.fit(without_gaps(datasets.values[rows.ravel()]), bend))

    @functools.cached_property
    def _columns(self) -> ColumnEncoder:
        return ColumnEncoder(self.layout.kinds, self.scaling)

    @functools.cached_property
    def _statistics(self) -> Statistics:
        return Statistics(self.layout)

    @functools.cached_property
    def _blank(self) -> tuple[list[Statistic], list[NDArray[Any]]]:
        """What any data set gives, for its names and sizes."""
        return self._statistics.of(
            np.zeros((len(self.layout.columns), 1, 1)), np.ones(1, int), True
        )

    @functools.cached_property
    def leading(self) -> list[bool]:
        """For each channel, whether it is the one that shows a series' network a column's past."""
        numeric = self._statistics.numeric
        scaled = self._columns.encode(np.zeros((1, len(self.layout.columns)))).shape[1]
        derived = [index < len(numeric) for index in range(len(self._blank[1]))]
        return [channel not in numeric for channel in range(scaled)] + derived

    @property
    def channels(self) -> int:
        return len(self.leading)

    @functools.cached_property
    def statistics_layout(self) -> DataLayout:
        """That of ``EncodedRows.statistics``."""
        names = tuple(statistic.name for statistic in self._blank[0])
        return DataLayout((len(names),), names, (Real(),) * len(names), context=self.layout.context)

    @property
    def checked_statistics(self) -> list[bool]:
        return [statistic.is_checked for statistic in self._blank[0]]

    def column_statistics(self, datasets: Datasets) -> Datasets:
        """Those of single columns, which include all that are checked. The rest are NaN."""
        return self._read(datasets, None)

    def encode(self, datasets: Datasets) -> EncodedRows:
        assert datasets.offsets is not None
        channels = np.zeros((self.channels, len(datasets.values) + 2 * MARGIN), np.float32)
        statistics = self._read(datasets, channels[:, MARGIN:])
        spans = np.column_stack([datasets.offsets[:-1] + MARGIN, datasets.lengths])
        return EncodedRows(channels, spans, statistics)

    def _read(self, datasets: Datasets, channels: NDArray[np.float32] | None) -> Datasets:
        """Returns the statistics, and fills ``channels`` if there are any."""
        table = np.full((len(datasets), len(self._blank[0])), np.nan)
        step = BLOCK_VALUES // (datasets.lengths.max(initial=1) * len(self.layout.columns)) + 1

        def read_block(start: int) -> None:
            assert datasets.offsets is not None
            block = datasets[start : start + step]
            columns = np.array(block.values.T, np.float64, order="C")
            present = np.arange(block.lengths.max()) < block.lengths[:, None]
            padded = np.full((len(columns), *present.shape), np.nan)
            for target, column in zip(padded, columns, strict=True):
                target[present] = column
            found, derived = self._statistics.of(padded, block.lengths, channels is not None)
            table[start : start + step, : len(found)] = np.array([one.values for one in found]).T
            if channels is not None:
                own = channels[:, datasets.offsets[start] :][:, : len(block.values)]
                scaled = self._columns.encode(columns.T).T
                own[: len(scaled)] = scaled.clip(-LARGEST_CHANNEL, LARGEST_CHANNEL)
                for target, column in zip(own[len(scaled) :], derived, strict=True):
                    target[:] = _tamed(column[present])

        starts = range(0, len(datasets), step)
        if len(starts) == 1:
            read_block(0)
        else:
            with ThreadPoolExecutor(_native.thread_count()) as threads:
                list(threads.map(read_block, starts))
        table[~np.isfinite(table)] = np.nan
        return Datasets(table, None, datasets.context)


def _tamed(scores: NDArray[np.float64]) -> NDArray[np.float32]:
    """Nearly as they are up to 2 or 3, logarithmic for outliers, and zero if missing."""
    narrow = np.where(np.isnan(scores), 0, scores.clip(-1e6, 1e6)).astype(np.float32)
    return np.copysign(8 * np.log(1 + np.abs(narrow) / 8), narrow)
