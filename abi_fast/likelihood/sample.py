"""Simulated units, each with its parameters. Those of a store are read a block at a time."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from abi_fast.execution.workers import Work, Workers
from abi_fast.likelihood.units import UnitLayout, Units
from abi_fast.model.datasets import BLOCK_VALUES, Datasets
from abi_fast.model.design import Design
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Array
from abi_fast.neural.scaling import evenly_spaced
from abi_fast.neural.training_data import rows_where
from abi_fast.progress import progress_bar
from abi_fast.seeds import generator, stream_key
from abi_fast.storage import PathLike

LONGEST_RANGE = 2**18


class Sample:
    """The units of a table, and which of them ``failed``. ``layout`` has its kinds settled."""

    def __init__(self, table: Simulations) -> None:
        self.layout, self.prior, self.table = UnitLayout(table.layout), table.prior, table
        self._offsets = table.datasets.offsets if table.layout.trials else None
        self._width = len(self.layout.columns) + table.prior.size
        self.failed = table.failed
        #: Whether a data set fails in all its trials at once, which is then a single event.
        self.fails_as_one = False
        if self._offsets is not None:
            starts, size = self._offsets[:-1], table.layout.output_size
            self.failed = np.empty(len(table.datasets.values), bool)
            for first, block in table.datasets.blocks():
                self.failed[first : first + len(block)] = self.layout.failed(block[:, :size])
            wholly = np.logical_and.reduceat(self.failed, starts)
            self.fails_as_one = bool(
                len(starts) < len(self) and wholly.any() and (wholly == table.failed).all()
            )

    @classmethod
    def of_model(
        cls,
        model: Model,
        count: int,
        seed: int,
        progress: bool | None,
        store: PathLike | None = None,
    ) -> Self:
        """``count`` units, each at parameters of its own. Single trials are not stored."""
        declared = model.declared
        if not declared.trials:
            UnitLayout.check_steps(declared.steps)
            return cls(model.simulate(count, seed, progress=progress, store=store))
        parameters, known = model.prior.sample(count, seed), [np.empty((count, 0))]
        if isinstance(declared.covariates, Design):
            rows = generator(stream_key(seed, "design")).integers(declared.trials[1], size=count)
            known.append(declared.covariates.table[rows])
        elif declared.covariates:
            known.append(declared.covariates.sample(count, stream_key(seed, "covariates")))
        covariates = sum(part.shape[1] for part in known)
        if declared.context:
            known.append(declared.context.sample(count, stream_key(seed, "context")))
        inputs, blocks = np.hstack(known), []
        with progress_bar(count, "simulating", " trials", progress) as bar:
            for block in _trial_blocks(model, stream_key(seed, "simulator"), parameters, inputs):
                blocks.append(block)
                bar.update(len(block))
        values = np.hstack([np.vstack(blocks), inputs[:, :covariates]])
        datasets = Datasets(values, np.arange(count + 1), inputs[:, covariates:])
        return cls(Simulations.of_datasets(model.prior, parameters, datasets, model.layout))

    def __len__(self) -> int:
        return len(self.failed)

    def __getitem__(self, rows: Array) -> tuple[Array, Units]:
        """The parameters and the units of some row numbers."""
        parameters_at, datasets = self.table.parameters_at, self.table.datasets
        if self._offsets is None:
            return parameters_at(rows), self.layout.units(datasets[rows])
        owners = datasets.owners(rows)
        trials = Datasets(datasets.values[rows], np.arange(len(rows) + 1), datasets.context[owners])
        return parameters_at(owners), self.layout.units(trials)

    def failures(self, rows: Array) -> Array:
        """One or zero; or NaN, for a trial whose data set's first trial answers for it."""
        if not self.fails_as_one:
            return self.failed[rows].astype(np.float64)
        assert self._offsets is not None
        is_first = self._offsets[self.table.datasets.owners(rows)] == rows
        return np.where(is_first, self.failed[rows], np.nan)

    def where(self, test: Callable[[Array], Array], parts: int = 1) -> Any:
        """As ``rows_where``, with the mask that ``test`` gives for each block of rows.

        A mask has that many ``parts`` for each unit.
        """
        masks, run = map(test, self.blocks_of(range(len(self)))), len(self) // len(self.table)
        return rows_where(masks, self.table, len(self) * self._width, run * parts)

    @functools.cached_property
    def ran(self) -> Any:
        """The rows that did not fail."""
        return self.where(lambda rows: ~self.failed[rows])

    def some_of(self, rows: Any) -> Array:
        """As many of ``rows`` as it takes to fit a scaling."""
        return np.asarray(rows[evenly_spaced(len(rows), self._width)])

    def blocks_of(self, rows: Any) -> Iterator[Array]:
        """All of ``rows``, in parts of bounded memory."""
        step = max(2 * BLOCK_VALUES // self._width, 500)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            yield np.arange(some.start, some.stop) if isinstance(some, range) else some


def run_trials(model: Model, key: int, parameters: Array, known: Array, count: int) -> Array:
    """The outputs of ``count`` trials at one row of ``parameters`` and of ``known`` inputs."""
    if model.workers is None:
        return _run_range(model, key, 0, count, parameters, known)
    tables = (np.broadcast_to(row, (count, row.size)) for row in (parameters, known))
    return np.vstack(list(_trial_blocks(model, key, *tables)))


def _trial_blocks(model: Model, key: int, parameters: Array, known: Array) -> Iterator[Array]:
    def arguments(start: int, stop: int) -> tuple[Any, ...]:
        return start, stop, parameters[start:stop], known[start:stop]

    job, count = functools.partial(_run_range, model.alone, key), len(parameters)
    unit = model.simulator.batch_size
    work = Work(job, arguments, [range(count)], count, unit, lambda: LONGEST_RANGE)
    return (block for _, _, block in (model.workers or Workers()).run(work))


def _run_range(
    model: Model, key: int, start: int, stop: int, parameters: Array, known: Array
) -> Array:
    inputs, column, count = model.prior.as_inputs(parameters), 0, stop - start
    for source in model.declared.covariates, model.declared.context:
        if source is not None:
            inputs |= source.as_inputs(known[:, column : column + len(source.columns)])
            column += len(source.columns)
    inputs = {name: np.broadcast_to(one, (count, *one.shape[1:])) for name, one in inputs.items()}
    return model.simulator.run(inputs, key, start).reshape(count, -1)
