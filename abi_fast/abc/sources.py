"""Where simulations come from: a model that is run, or a table that is read.

Work is split by simulation index. ``sift`` takes a range and returns only what it keeps, and its
result depends on nothing but its arguments, so that ranges can run in any place and order.
"""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from abi_fast.abc.features import Features, in_order
from abi_fast.abc.metrics import Metric, Spread
from abi_fast.abc.sieve import Criterion, Kept, sift_table
from abi_fast.backends import Array, Backend, cpu_backend, on_host
from abi_fast.execution.workers import Work
from abi_fast.model.datasets import Datasets
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.pacing import paced_ranges
from abi_fast.seeds import generator, stream_key

CHUNK_VALUES = 2**18

Criteria = Callable[[], Sequence[Criterion]]
Sifted = Iterator[tuple[int, int, Iterable[Kept]]]


class Particles(NamedTuple):
    """Kept simulations. ``features`` may have no columns; no ``weights`` means equal ones."""

    parameters: Array
    features: Array
    scores: Array
    weights: Array | None


class Source(ABC):
    """``count`` simulations, which can be sifted in ranges that start at multiples of ``unit``."""

    count: int
    unit: int
    chunk: int
    """Rows whose arrays stay in cache."""

    def largest(self, backend: Backend) -> int:
        """The most rows to sift in one call."""
        return self.chunk

    def sifted(self, criteria: Criteria, largest: int, backend: Backend, first: int = 0) -> Sifted:
        """Each range from ``first`` on, in order, with what passed the criteria of its time.

        The ranges are short enough for Ctrl-C to be answered.
        """
        calls = len(criteria())
        # A range costs a launch for each criterion, so with many a short one is a waste.
        least = self.unit if calls == 1 else max(min(first, largest) // self.unit, 1) * self.unit
        for start, stop in paced_ranges(self.count - first, least, largest, calls=calls):
            start, stop = first + start, first + stop
            yield start, stop, self.sift(start, stop, criteria(), backend)

    @abstractmethod
    def pilot(self, rows: int, backend: Backend) -> Spread:
        """The spread of about that many simulations, which stay among those to be sifted."""

    @abstractmethod
    def sift(
        self, start: int, stop: int, criteria: Sequence[Criterion], backend: Backend
    ) -> Iterator[Kept]:
        """The rows of a range that pass each criterion, in turn: together they might not fit."""

    @abstractmethod
    def particles(self, kept: Kept, backend: Backend) -> Particles:
        """What the records stand for."""

    def ranks(self, kept: Kept) -> Array:
        """An order of the rows, for breaking ties, that has nothing to do with their values."""
        return np.arange(len(kept.scores))


class Simulation(NamedTuple):
    """A model's streams for a seed: those of ``Model.simulate``."""

    model: Model
    prior_key: int
    simulator_key: int

    @classmethod
    def seeded(cls, model: Model, seed: int) -> "Simulation":
        return cls(model, stream_key(seed, "prior"), stream_key(seed, "simulator"))

    def run(self, start: int, stop: int, like: Datasets | None) -> tuple[Array, Datasets]:
        """Parameters from the prior, and data with the length and known inputs of ``like``."""
        parameters = self.model.prior.draw(self.prior_key, start, stop)
        return parameters, self.at(parameters, start, like)

    def at(self, parameters: Array, start: int, like: Datasets | None) -> Datasets:
        """The data of the rows from ``start`` on, at given parameters."""
        stop = start + len(parameters)
        return self.model.simulate_rows(self.simulator_key, start, stop, parameters, like=like)


def chunk_rows(model: Model, features: Features) -> int:
    """Whole batches of data sets whose values stay in cache."""
    values = features.length * (len(features.layout.columns) + model.prior.size) + features.width
    unit = model.simulator.batch_size
    return max(CHUNK_VALUES // values // unit, 1) * unit


class ModelSource(Source):
    """Simulations like an observed data set, made in chunks of arrays.

    A record is the parameters, and then the features if ``keeps_features``. ``head`` holds the
    first rows, if they have been simulated already.
    """

    def __init__(
        self,
        simulation: Simulation,
        count: int,
        like: Datasets,
        features: Features,
        keeps_features: bool,
        head: tuple[Array, Datasets] | None = None,
    ) -> None:
        self.simulation, self.count, self.like = simulation, count, like
        self.features, self.keeps_features = features, keeps_features
        self.unit = simulation.model.simulator.batch_size
        self.chunk = chunk_rows(simulation.model, features)
        self._head = head
        self._pilot = np.empty((0, simulation.model.prior.size)), np.empty((0, features.width))

    def _block(self, start: int, stop: int, backend: Backend) -> tuple[Array, Array]:
        parameters, datasets = self.simulation.run(start, stop, self.like)
        return parameters, self.features(datasets, backend)

    def pilot(self, rows: int, backend: Backend) -> Spread:
        blocks = [(self._head[0], self.features(self._head[1], backend))] if self._head else []
        wanted, rows = rows, min(-(-rows // self.unit) * self.unit, self.count)
        model, first = self.simulation.model, len(self._head[0]) if self._head else 0
        if model.workers:  # A chunk of long data sets may be too few rows to share.
            drawn, key = (
                model.prior.draw(self.simulation.prior_key, 0, rows),
                self.simulation.simulator_key,
            )
            for start, stop, datasets in model.simulate_ranges(
                key, first, drawn[first:], self.like
            ):
                blocks.append((drawn[start:stop], self.features(datasets, backend)))
        else:
            for start in range(first, rows, self.chunk):
                blocks.append(self._block(start, min(start + self.chunk, rows), backend))
        self._pilot = np.vstack([one for one, _ in blocks]), np.vstack([one for _, one in blocks])
        return Spread(self._pilot[1][:wanted])

    def sifted(self, criteria: Criteria, largest: int, backend: Backend, first: int = 0) -> Sifted:
        # The pilot is apart, since its speed says nothing of the simulator's.
        done, model = len(self._pilot[0]), self.simulation.model
        yield first, done, self.sift(first, done, criteria(), backend)
        if model.workers is None:
            yield from super().sifted(criteria, largest, backend, done)
            return
        sent = copy.copy(self)
        sent.simulation, sent._head = self.simulation._replace(model=model.alone), None
        sent._pilot = self._pilot[0][:1], self._pilot[1][:0]
        work = Work(
            functools.partial(sent._sift_on_worker, largest, [one.metric for one in criteria()]),
            # A metric may hold the user's function, which only the job is packed to carry.
            lambda start, stop: (start, stop, [(one.limit, one.share) for one in criteria()]),
            [range(done, self.count)],
            self.count - done,
            self.unit,
            lambda: self.count,
        )
        yield from model.workers.run(work)

    def _sift_on_worker(
        self,
        largest: int,
        metrics: list[Metric],
        start: int,
        stop: int,
        limits: list[tuple[float, float]],
    ) -> list[Kept]:
        backend = cpu_backend()
        criteria = [Criterion(one, *pair) for one, pair in zip(metrics, limits, strict=True)]
        step = max(min(largest, self.largest(backend)) // self.unit, 1) * self.unit
        parts = [
            list(self._sift_new(first, min(first + step, stop), criteria, backend))
            for first in range(start, stop, step)
        ]
        return [Kept.joined(each) for each in zip(*parts, strict=True)]

    def sift(
        self, start: int, stop: int, criteria: Sequence[Criterion], backend: Backend
    ) -> Iterator[Kept]:
        parameters, table = self._pilot
        if stop <= len(table):
            return self._sift_block(parameters[start:stop], table[start:stop], criteria, backend)
        return self._sift_new(start, stop, criteria, backend)

    def _sift_new(
        self, start: int, stop: int, criteria: Sequence[Criterion], backend: Backend
    ) -> Iterator[Kept]:
        return self._sift_block(*self._block(start, stop, backend), criteria, backend)

    def _sift_block(
        self, parameters: Array, table: Array, criteria: Sequence[Criterion], backend: Backend
    ) -> Iterator[Kept]:
        for criterion in criteria:
            scores, rows = sift_table(table, criterion, backend)
            parts = [parameters[rows], table[rows]] if self.keeps_features else [parameters[rows]]
            yield Kept(scores, np.hstack(parts))

    def particles(self, kept: Kept, backend: Backend) -> Particles:
        parameters, features = np.hsplit(kept.records, [self.simulation.model.prior.size])
        return Particles(parameters, features, kept.scores, None)


class TableSource(Source):
    """The rows of a table that share an observed data set's length and known inputs.

    A record is the number of a row among those.
    """

    def __init__(
        self,
        table: Simulations,
        weights: Array | None,
        like: Datasets,
        features: Features,
        keeps_features: bool,
    ) -> None:
        self.features, self.keeps_features = features, keeps_features
        (self.parameters, self.datasets), self.weights = table.resident, weights
        self._usable = _usable_rows(table, weights, like, features)
        self.count = len(table if self._usable is None else self._usable)
        self.unit = 256 // features.length + 1
        values = self.datasets.values
        # A store's rows are not an array, and are copied as they are read.
        is_read_in_place = (
            features.is_plain
            and self._usable is None
            and hasattr(values, "flags")
            and values.flags.c_contiguous
        )
        width = max(features.width, features.length * values.shape[1])
        self.chunk = 2**23 if is_read_in_place else CHUNK_VALUES // width + 1

    def largest(self, backend: Backend) -> int:
        return min(self.chunk, backend.values_per_call // (self.features.width + 2))

    def pilot(self, rows: int, backend: Backend) -> Spread:
        # One row from each of many stretches, as the table may be sorted.
        edges = np.linspace(0, self.count, min(rows, self.count) + 1).astype(np.int64)
        return Spread(self._features_at(generator(0).integers(edges[:-1], edges[1:]), backend))

    def _in_table(self, rows: Array | slice) -> Array | slice:
        return rows if self._usable is None else self._usable[rows]

    def _features_at(self, rows: Array, backend: Backend) -> Array:
        parts = np.array_split(
            np.asarray(self._in_table(rows)), min(len(rows) // self.chunk + 1, len(rows))
        )
        return np.vstack([on_host(self.features(self.datasets[part], backend)) for part in parts])

    def sift(
        self, start: int, stop: int, criteria: Sequence[Criterion], backend: Backend
    ) -> Iterator[Kept]:
        table = self.features(self.datasets[self._in_table(slice(start, stop))], backend)
        found = (sift_table(table, criterion, backend) for criterion in criteria)
        return (Kept(scores, start + rows) for scores, rows in found)

    def particles(self, kept: Kept, backend: Backend) -> Particles:
        kept = kept.at(self.ranks(kept).argsort())
        rows = kept.records
        features = np.empty((len(rows), 0))
        if self.keeps_features and len(rows):
            # Read in order, as the table may be on disk.
            order = rows.argsort()
            features = self._features_at(rows[order], backend)[order.argsort()].astype(np.float64)
        rows = self._in_table(rows)
        weights = None if self.weights is None else self.weights[rows]
        return Particles(on_host(self.parameters[rows]), features, kept.scores, weights)

    def ranks(self, kept: Kept) -> Array:
        """A hash of the row's number, as the table may be sorted."""
        bits = (kept.records.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)


def _usable_rows(
    table: Simulations, weights: Array | None, like: Datasets, features: Features
) -> Array | None:
    """Which rows can be compared with the observed data, or ``None`` if all can."""
    tests = [] if weights is None else [weights > 0]
    if like.offsets is not None:
        tests.append(table.datasets.lengths == len(like.values))
    if like.context.size:
        tests.append((table.context == like.context).all(axis=1))
    usable = np.logical_and.reduce(tests)
    if not len(table) or not usable.any():
        raise ValueError(
            "no data set in the table has the length and context of the observed one. Pass the "
            "model in place of the table, and it is simulated with them"
        )
    if table.layout.covariates and not features.has_users_function:
        # Only the user's own function could allow for other covariates.
        known, rows = slice(table.layout.output_size, None), np.flatnonzero(usable)
        arranged = in_order if table.layout.trials else np.asarray
        ours, step = arranged(like.values[None, :, known]), CHUNK_VALUES // like.values.size + 1
        for some in np.split(rows, range(step, len(rows), step)):
            theirs = on_host(table.resident[1][some].values[:, known])
            usable[some] = (arranged(theirs.reshape(-1, *ours.shape[1:])) == ours).all(axis=(1, 2))
        if not usable.any():
            raise ValueError(
                "no data set in the table has the covariates of the observed one. Pass the model "
                "in place of the table, and it is simulated with them; or give a summary function "
                "that takes them into account"
            )
    return None if usable.all() else np.flatnonzero(usable)
