"""From trials or series to the context of a posterior's flows, with the check of their range."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Backend, cpu_backend
from abi_fast.checks import Outside
from abi_fast.model.datasets import Datasets, positions_within
from abi_fast.model.design import Design
from abi_fast.model.layout import DataLayout
from abi_fast.neural.architecture import Front
from abi_fast.neural.conditioning import Conditioning, OutOfRangeError
from abi_fast.neural.scaling import Scaling
from abi_fast.neural.summaries.architecture import SummaryArchitecture
from abi_fast.neural.summaries.network import PlacedNetwork, TrainingSets
from abi_fast.neural.summaries.rows import EncodedRows, RowEncoder
from abi_fast.storage import arrays_of, from_arrays

ENCODED_VALUES = 2**22
LARGEST_STATISTIC = 12.0

Described = tuple[NDArray[np.float32], NDArray[np.float32]]


def fit_statistics(
    rows: RowEncoder, statistics: Datasets, sets: NDArray[Any], bend: bool
) -> Conditioning:
    """Their scaling, and the range of those that are checked."""
    fitted = Conditioning.fit(rows.statistics_layout, statistics, sets, bend)
    free = np.flatnonzero(~np.array(rows.checked_statistics))
    fitted.range.least[free] = fitted.range.low[free] = -np.inf
    fitted.range.greatest[free] = fitted.range.high[free] = np.inf
    return fitted


def scaled_statistics(exact: Conditioning, statistics: Datasets) -> NDArray[np.float32]:
    """With the context after them. One that a data set does not have is at its centre."""
    scaled = exact.encode(statistics).clip(-LARGEST_STATISTIC, LARGEST_STATISTIC)
    return np.nan_to_num(scaled, copy=False)


@dataclasses.dataclass(frozen=True)
class SummaryConditioning:
    """``Conditioning`` for data sets that have rows.

    ``front`` is the regression of the encoded parameters on the exact statistics. The network's
    first outputs correct it, in units of its residuals.
    """

    rows: RowEncoder
    exact: Conditioning
    front: Front
    architecture: SummaryArchitecture
    weights: NDArray[np.float32]

    @property
    def layout(self) -> DataLayout:
        return self.rows.layout

    def encode(self, datasets: Datasets) -> NDArray[np.float32]:
        """The summaries: an estimate of each encoded parameter, and then the others."""
        return self.describe(datasets)[0]

    def describe(self, datasets: Datasets) -> Described:
        """The summaries; and those with the exact statistics, by which typicality is judged.

        A network learns to ignore what says nothing of the parameters, such as a wrong shape.
        """
        size = self.architecture.head.outputs
        both = np.empty((len(datasets), size + self.architecture.guide.inputs), np.float32)
        step = ENCODED_VALUES // (self.architecture.longest * self.rows.channels) + 1
        for part in (slice(start, start + step) for start in range(0, len(datasets), step)):
            both[part] = self.describe_rows(self.rows.encode(datasets[part]), cpu_backend())[1]
        return both[:, :size], both

    def describe_rows(self, encoded: EncodedRows, backend: Backend) -> Described:
        """``describe``, of rows that are encoded already."""
        sets = self.place(encoded, backend)
        weights = backend.asarray(self.weights, np.float32)
        summaries = backend.to_host(
            PlacedNetwork(self.architecture, backend).summarise(weights, sets)
        )
        located, statistics = summaries[:, : len(self.front.factor)], backend.to_host(sets.contexts)
        correction = np.einsum("ps,ds->dp", self.front.factor, located)
        located[:] = self._regression(statistics) + correction
        return summaries, np.hstack([summaries, statistics])

    def place(
        self, encoded: EncodedRows, backend: Backend, features: Any = None, weights: Any = None
    ) -> TrainingSets:
        """On a device, with what the regression leaves of ``features`` if they are given."""
        statistics = scaled_statistics(self.exact, encoded.statistics)
        if features is not None:
            residuals = features - self._regression(statistics)
            whitened = np.einsum("sp,dp->ds", self._whitening, residuals)
            features = backend.asarray(whitened, np.float32)
        return TrainingSets(
            features,
            backend.asarray(statistics, np.float32),
            None if weights is None else backend.asarray(weights / weights.mean(), np.float32),
            backend.asarray(encoded.channels, np.float32),
            backend.asarray(encoded.spans, np.int64),
        )

    @functools.cached_property
    def _whitening(self) -> NDArray[Any]:
        return np.linalg.inv(self.front.factor)

    def _regression(self, statistics: NDArray[Any]) -> NDArray[np.float64]:
        # Not a BLAS product, whose rounding depends on the number of rows.
        return self.front.intercept + np.einsum("ps,ds->dp", self.front.slopes, statistics)

    def screen(
        self, datasets: Datasets, outside: Outside
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which data sets are far beyond the simulations, and which are to be answered with NaN."""
        is_far, blank = self.exact.screen(self.rows.column_statistics(datasets), outside)
        for index, column in _departures_from_design(self.layout, datasets):
            if outside == "raise":
                raise OutOfRangeError(
                    f"data set {index}: column {column!r} is not that of the fixed design that "
                    "the posterior was trained on. Train on this design, or a Prior of covariates"
                )
            is_far[index], blank[index] = True, outside == "nan"
        return is_far, blank

    def blocks(self, count: int) -> list[slice]:
        return self.exact.blocks(count)

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays = arrays_of("row_scaling", self.rows.scaling) | arrays_of("front", self.front)
        return arrays | self.exact.arrays() | {"summary_weights": self.weights}

    @classmethod
    def put_together(
        cls, layout: DataLayout, record: dict[str, Any], arrays: dict[str, NDArray[Any]]
    ) -> Self:
        rows = RowEncoder(layout, from_arrays("row_scaling", Scaling, arrays))
        exact = Conditioning.put_together(rows.statistics_layout, arrays)
        front, architecture = (
            from_arrays("front", Front, arrays),
            SummaryArchitecture.from_json(record),
        )
        return cls(rows, exact, front, architecture, arrays["summary_weights"])


def _departures_from_design(layout: DataLayout, datasets: Datasets) -> list[tuple[int, str]]:
    """The data sets whose covariates are not the design's, each with a column that differs.

    Trials may come in any order. Values may have been rounded to six digits.
    """
    if not isinstance(layout.covariates, Design) or datasets.offsets is None:
        return []
    design, found = layout.covariates.table, datasets.values[:, layout.output_size :]
    tolerance = np.minimum(1e-5 * np.abs(design).max(axis=0), 0.01 * np.ptp(design, axis=0))
    tolerance += 1e-7 * np.abs(design).max(axis=0)
    differs = (np.abs(found - design[positions_within(datasets.offsets)]) > tolerance).any(axis=1)
    departures = []
    for index in np.unique(datasets.owners(np.flatnonzero(differs))).tolist():
        own = found[datasets.offsets[index] : datasets.offsets[index + 1]]
        wanted = design[: len(own)]
        if layout.trials:
            own, wanted = (table[np.lexsort(table.T)] for table in (own, wanted))
        if (wrong := (np.abs(own - wanted) > tolerance).sum(axis=0)).any():
            departures.append((index, layout.covariates.columns[wrong.argmax()]))
    return departures
