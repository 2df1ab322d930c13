"""Data as independent units: each trial, or else each whole data set."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from abi_fast.model.columns import Kind, kinds_of
from abi_fast.model.datasets import Datasets
from abi_fast.model.layout import DataLayout, LengthRange
from abi_fast.model.supports import Array
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.neural.data_range import DataRange
from abi_fast.neural.encoding import without_gaps
from abi_fast.neural.scaling import evenly_spaced


class Units(NamedTuple):
    """A row for each unit: what was simulated, and the covariates and context that were known."""

    outputs: Array
    known: Array


@dataclasses.dataclass(frozen=True)
class UnitLayout:
    """The columns of units. A series of one length is one unit, its steps side by side."""

    layout: DataLayout

    def __post_init__(self) -> None:
        self.check_steps(self.layout.steps)

    @staticmethod
    def check_steps(steps: LengthRange | None) -> None:
        if steps and steps[0] != steps[1]:
            raise ValueError(
                "this likelihood needs series of one length: give steps= a single number, "
                "or use synthetic_likelihood"
            )

    @property
    def _copies(self) -> int:
        return self.layout.steps[0] if self.layout.steps else 1

    @property
    def output_kinds(self) -> tuple[Kind, ...]:
        return self.layout.kinds[: self.layout.output_size] * self._copies

    @property
    def known_kinds(self) -> tuple[Kind, ...]:
        context = kinds_of(self.layout.context.supports) if self.layout.context else ()
        return self.layout.kinds[self.layout.output_size :] * self._copies + context

    @property
    def columns(self) -> tuple[str, ...]:
        """The outputs' names, and then the known inputs'."""
        layout, size = self.layout, self.layout.output_size
        context = layout.context.columns if layout.context else ()
        return layout.columns[:size] * self._copies + layout.columns[size:] * self._copies + context

    def units(self, datasets: Datasets) -> Units:
        layout, context = self.layout, datasets.context
        if layout.steps:
            layout.check_lengths(datasets)
        if layout.trials:
            context = np.repeat(context, datasets.lengths, axis=0)
        outputs, covariates = (
            part.astype(np.float64, copy=False).reshape(len(context), part.shape[1] * self._copies)
            for part in np.hsplit(datasets.values, [layout.output_size])
        )
        return Units(outputs, np.hstack([covariates, context]))

    def failed(self, outputs: Array) -> Array:
        """Which simulated units hold an infinity, or a NaN that is not a missing value."""
        present = np.isfinite(outputs)
        if present.all():
            return np.zeros(len(outputs), bool)
        may_be_missing = np.array([kind.missing for kind in self.output_kinds])
        return ~(present | (np.isnan(outputs) & may_be_missing)).all(axis=1)


def range_of(some: Array, blocks: Iterable[Array], rows: int) -> DataRange:
    """Of ``rows`` that come in ``blocks``, given ``some`` of them. NaN is a missing value."""
    centre = np.median(np.nan_to_num(without_gaps(some[evenly_spaced(*some.shape)])), axis=0)
    return DataRange.fit(blocks, centre, rows)


def is_atypical(
    values: Array, extent: DataRange, names: Sequence[str], is_strict: bool, advice: str
) -> bool:
    """Whether a value is beyond the simulated ones. If ``is_strict``, one far beyond is refused."""
    if is_strict and (far := extent.outside(values)).any():
        row, column = np.argwhere(far)[0]
        place = f"trial {row}: " if len(values) > 1 else ""
        raise OutOfRangeError(
            f"{place}{names[column]!r} is {values[row, column]:.10g}, "
            f"far beyond the simulations' {extent.least[column]:.10g} to "
            f"{extent.greatest[column]:.10g}. {advice}; or pass outside='nan' or 'extrapolate'"
        )
    return bool(((values < extent.least) | (values > extent.greatest)).any())
