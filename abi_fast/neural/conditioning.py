"""From data sets to the context of a posterior's flows, with the check that they are in range."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import beside, on_host
from abi_fast.checks import Outside, is_strict
from abi_fast.model.columns import Category, Kind, kinds_of
from abi_fast.model.datasets import Datasets
from abi_fast.model.layout import DataLayout
from abi_fast.neural.data_range import DataRange
from abi_fast.neural.encoding import ColumnEncoder, without_gaps
from abi_fast.neural.scaling import Scaling, evenly_spaced
from abi_fast.storage import arrays_of, from_arrays

BLOCK_VALUES = 2**18


class OutOfRangeError(ValueError):
    """The data are far beyond anything that a network was trained on."""


def _kinds(layout: DataLayout) -> tuple[Kind, ...]:
    return layout.kinds + (kinds_of(layout.context.supports) if layout.context else ())


def _table(datasets: Datasets) -> NDArray[Any]:
    return np.hstack([datasets.values, beside(datasets.values, datasets.context)], dtype=np.float64)


@dataclasses.dataclass(frozen=True)
class Conditioning:
    """For data of one fixed shape: the data's columns and then the context's, encoded."""

    layout: DataLayout
    encoder: ColumnEncoder
    range: DataRange

    @classmethod
    def fit(cls, layout: DataLayout, datasets: Datasets, rows: NDArray[Any], bend: bool) -> Self:
        """On ``rows`` of the data sets. Without ``bend``, every scale is linear."""
        kinds = _kinds(layout)
        some = without_gaps(_table(datasets[rows[evenly_spaced(len(rows), len(kinds))]]))
        step = max(BLOCK_VALUES // len(kinds), 500)
        blocks = (_table(datasets[rows[at : at + step]]) for at in range(0, len(rows), step))
        extent = DataRange.fit(blocks, np.median(some, axis=0), len(rows))
        return cls(layout, ColumnEncoder(kinds, Scaling.fit(some, bend)), extent)

    def encode(self, datasets: Datasets) -> NDArray[np.float32]:
        return self.encoder.encode(_table(datasets))

    def describe(self, datasets: Datasets) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """What the flows are given, and what typicality is judged by."""
        vectors = self.encode(datasets)
        return vectors, vectors

    def screen(
        self, datasets: Datasets, outside: Outside
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which data sets are far beyond the simulations, and which are to be answered with NaN."""
        is_strict(outside)
        is_far = np.zeros(len(datasets), bool)
        for rows in self.blocks(len(datasets)):
            table = _table(datasets[rows])
            far = self.range.outside(table)
            is_far[rows] = on_host(far.any(axis=1))
            if outside == "raise" and is_far[rows].any():
                row, column = np.argwhere(far)[0].tolist()
                raise self._refusal(rows.start + row, column, float(table[row, column]))
        return is_far, is_far & (outside == "nan")

    def blocks(self, count: int) -> list[slice]:
        step = BLOCK_VALUES // len(self.encoder.kinds) + 1
        return [slice(start, start + step) for start in range(0, count, step)]

    def _refusal(self, dataset: int, column: int, value: float) -> OutOfRangeError:
        names = self.layout.columns + (self.layout.context.columns if self.layout.context else ())
        kind = self.encoder.kinds[column]
        if isinstance(kind, Category):
            found = (
                f"{kind.labels[np.abs(kind.codes - value).argmin()]!r}, which no simulation gave"
            )
        else:
            least, greatest = self.range.least[column], self.range.greatest[column]
            found = f"{value:.10g}, far beyond the simulations' {least:.10g} to {greatest:.10g}"
        return OutOfRangeError(
            f"data set {dataset}: column {names[column]!r} is {found}. Check its units, or train "
            "with a prior that can give such data; or pass outside='nan' or 'extrapolate'"
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return arrays_of("data_scaling", self.encoder.scaling) | arrays_of("data_range", self.range)

    @classmethod
    def put_together(cls, layout: DataLayout, arrays: dict[str, NDArray[Any]]) -> Self:
        encoder = ColumnEncoder(_kinds(layout), from_arrays("data_scaling", Scaling, arrays))
        return cls(layout, encoder, from_arrays("data_range", DataRange, arrays))
