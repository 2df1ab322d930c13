"""Data as independent units: each trial, or else each whole data set."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from abi_fast.model.columns import Kind, kinds_of
from abi_fast.model.datasets import Datasets
from abi_fast.model.design import Design
from abi_fast.model.layout import DataLayout
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Array
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.neural.data_range import DataRange
from abi_fast.neural.encoding import without_gaps
from abi_fast.neural.scaling import evenly_spaced
from abi_fast.pacing import paced_ranges
from abi_fast.progress import progress_bar
from abi_fast.seeds import generator, stream_key


class Units(NamedTuple):
    """A row for each unit: what was simulated, and the covariates and context that were known."""

    outputs: Array
    known: Array


@dataclasses.dataclass(frozen=True)
class UnitLayout:
    """The columns of units. A series of one length is one unit, its steps side by side."""

    layout: DataLayout

    def __post_init__(self) -> None:
        if self.layout.steps and self.layout.steps[0] != self.layout.steps[1]:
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


class Sample(NamedTuple):
    """Simulated units, with the parameters of each, and the layout with its kinds settled."""

    layout: UnitLayout
    parameters: Array
    units: Units

    @classmethod
    def of_table(cls, table: Simulations) -> Self:
        layout, parameters = UnitLayout(table.layout), table.parameters
        if table.layout.trials:
            parameters = np.repeat(parameters, table.datasets.lengths, axis=0)
        return cls(layout, parameters, layout.units(table.datasets))

    @classmethod
    def of_model(cls, model: Model, count: int, seed: int, progress: bool | None) -> Self:
        """``count`` units, each at parameters of its own."""
        declared = model.declared
        UnitLayout(model.layout)
        if not declared.trials:
            return cls.of_table(model.simulate(count, seed, progress=progress))
        parameters, known = model.prior.sample(count, seed), [np.empty((count, 0))]
        if isinstance(declared.covariates, Design):
            rows = generator(stream_key(seed, "design")).integers(declared.trials[1], size=count)
            known.append(declared.covariates.table[rows])
        elif declared.covariates:
            known.append(declared.covariates.sample(count, stream_key(seed, "covariates")))
        if declared.context:
            known.append(declared.context.sample(count, stream_key(seed, "context")))
        key, inputs = stream_key(seed, "simulator"), np.hstack(known)
        blocks = []
        with progress_bar(count, "simulating", " trials", progress) as bar:
            for start, stop in paced_ranges(count, model.simulator.batch_size, 2**18):
                some = slice(start, stop)
                blocks.append(
                    run_trials(model, key, start, parameters[some], inputs[some], stop - start)
                )
                bar.update(stop - start)
        outputs, covariates = (
            np.vstack(blocks),
            len(model.layout.columns) - model.layout.output_size,
        )
        values = np.hstack([outputs, inputs[:, :covariates]])
        datasets = Datasets(values, np.arange(count + 1), inputs[:, covariates:])
        return cls.of_table(
            Simulations.of_datasets(model.prior, parameters, datasets, model.layout)
        )


def run_trials(
    model: Model, key: int, first_row: int, parameters: Array, known: Array, count: int
) -> Array:
    """The outputs of ``count`` trials. ``parameters`` and ``known`` have a row for each, or one."""
    inputs, start = model.prior.as_inputs(parameters), 0
    for source in model.declared.covariates, model.declared.context:
        if source is not None:
            inputs |= source.as_inputs(known[:, start : start + len(source.columns)])
            start += len(source.columns)
    inputs = {name: np.broadcast_to(one, (count, *one.shape[1:])) for name, one in inputs.items()}
    return model.simulator.run(inputs, key, first_row).reshape(count, -1)


def range_of(table: Array) -> DataRange:
    """Of all the rows, in which NaN is a missing value."""
    some = np.nan_to_num(without_gaps(table[evenly_spaced(*table.shape)]))
    step = max(2**18 // table.shape[1], 500)
    blocks = (table[start : start + step] for start in range(0, len(table), step))
    return DataRange.fit(blocks, np.median(some, axis=0), len(table))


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
