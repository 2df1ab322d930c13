"""A store as a table of simulations, which is read a chunk at a time."""

import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from abi_fast.checks import fits_in_memory
from abi_fast.model.datasets import Datasets, offsets_of
from abi_fast.model.layout import DataLayout
from abi_fast.model.prior import Prior
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Array
from abi_fast.storage import PathLike
from abi_fast.store.chunks import Chunk, chunks_in, gaps, read_description, stamp_of

RESIDENT_VALUES = 2**21


class StoredRows:
    """One array of every chunk, end to end. Indexing it gives a NumPy array.

    A request opens each chunk that it needs once, in order. The last one is kept, so that a pass
    through the rows reads every file once.
    """

    dtype, ndim = np.dtype(np.float64), 2

    def __init__(self, chunks: list[Chunk], name: str, edges: Array, width: int) -> None:
        self._chunks, self._name, self._edges = chunks, name, edges
        self.shape = int(edges[-1]), width
        self._last: tuple[int, Array] = -1, np.empty(0)

    def __len__(self) -> int:
        return self.shape[0]

    def part(self, start: int, stop: int) -> Self:
        """Some rows, still unread."""
        part = copy.copy(self)
        part._edges, part.shape = self._edges - start, (stop - start, self.shape[1])
        return part

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, tuple):
            return self[index[0]][(..., *index[1:])]
        if isinstance(index, slice):
            rows = range(len(self))[index]
            if rows.step == 1:
                return self._between(rows.start, rows.start + len(rows))
            index = np.arange(rows.start, rows.stop, rows.step)
        index = np.asarray(index)
        if index.dtype == bool and index.shape == (len(self),):
            index = np.flatnonzero(index)
        if index.size and (
            index.dtype.kind not in "iu" or not -len(self) <= index.min() <= index.max() < len(self)
        ):
            raise IndexError(f"rows must be whole numbers below {len(self):,}, or a mask of them")
        positions = index.astype(np.int64).ravel()
        positions[positions < 0] += len(self)
        return self._at(positions).reshape(*index.shape, self.shape[1])

    def _room(self, rows: int) -> Array:
        fits_in_memory("these rows of the store", rows * self.shape[1])
        return np.empty((rows, self.shape[1]))

    def _between(self, start: int, stop: int) -> Array:
        result, cuts = self._room(stop - start), self._edges.clip(start, stop)
        for at in np.flatnonzero(np.diff(cuts) if result.size else []).tolist():
            low, high = cuts[at : at + 2] - self._edges[at]
            result[cuts[at] - start : cuts[at + 1] - start] = self._read(at)[low:high]
        return result

    def _at(self, rows: Array) -> Array:
        result, order = self._room(len(rows)), rows.argsort(kind="stable")
        cuts = rows[order].searchsorted(self._edges)
        for at in np.flatnonzero(np.diff(cuts) if result.size else []).tolist():
            places = order[cuts[at] : cuts[at + 1]]
            result[places] = self._read(at).take(rows[places] - self._edges[at], axis=0)
        return result

    def _read(self, at: int) -> Array:
        last = self._last
        if last[0] != at:
            last = self._last = at, self._chunks[at].read(self._name)
        return last[1]


class StoredSimulations(Simulations):
    """A table that stays on disk. ``parameters``, ``data`` and ``context`` read all of theirs."""

    def __init__(
        self,
        prior: Prior,
        layout: DataLayout,
        given: tuple[str, ...],
        parameters: Any,
        datasets: Datasets,
        failed: Array,
    ) -> None:
        self.prior, self.proposal, self.given = prior, None, given
        self.resident, self.failed = (parameters, datasets), failed
        self._declared, self._is_trusted = layout, True

    @cached_property
    def parameters(self) -> Array:
        return self.resident[0][:]

    @cached_property
    def datasets(self) -> Datasets:
        return self.resident[1]

    @cached_property
    def data(self) -> Array | list[Array]:
        return self._declared.shaped(self.datasets[:])

    @property
    def context(self) -> Array:
        return self.datasets.context[:]

    @property
    def __datasets__(self) -> Datasets:
        return self.datasets[:]

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index] if isinstance(index, slice) else None
        if not rows or rows.step != 1:
            return super().__getitem__(index)
        parameters, values, context = cast(
            list[StoredRows], [self.resident[0], self.datasets.values, self.datasets.context]
        )
        first, last, offsets = rows.start, rows.stop, self.datasets.offsets
        if offsets is not None:
            first, last, offsets = offsets[first], offsets[last], offsets[first : last + 1]
        parts: list[Any] = [
            parameters.part(rows.start, rows.stop),
            values.part(int(first), int(last)),
            None if offsets is None else offsets - first,
            context.part(rows.start, rows.stop),
        ]
        datasets, failed = Datasets(*parts[1:]), self.failed[index]
        if sum(len(part) * part.shape[1] for part in (parts[0], parts[1])) > RESIDENT_VALUES:
            return type(self)(self.prior, self._declared, self.given, parts[0], datasets, failed)
        return Simulations.of_datasets(
            self.prior, parts[0][:], datasets[:], self._declared, given=self.given, is_trusted=True
        )


def table_of_chunks(
    chunks: list[Chunk], count: int, prior: Prior, layout: DataLayout, given: tuple[str, ...]
) -> Simulations:
    """The first ``count`` rows of consecutive chunks. A small table is read into memory."""
    chunks = [chunk for chunk in chunks if chunk.start < count]
    # Where the next chunk is a batch that was cut short, one may hold more than is wanted of it.
    edges = np.array([*(chunk.start for chunk in chunks), chunks[-1].stop])
    used = [*zip(chunks, np.diff(edges), strict=True)]
    failed = np.concatenate([chunk.read("failed")[:rows] for chunk, rows in used])
    offsets = None
    if layout.lengths:
        offsets = offsets_of(np.concatenate([chunk.read("lengths")[:rows] for chunk, rows in used]))
    values: Any = StoredRows(
        chunks, "data", edges if offsets is None else offsets[edges], len(layout.columns)
    )
    context: Any = StoredRows(
        chunks, "context", edges, layout.context.size if layout.context else 0
    )
    parameters = StoredRows(chunks, "parameters", edges, prior.size)
    datasets = Datasets(values, offsets, context)
    return StoredSimulations(prior, layout, given, parameters, datasets, failed)[:count]


def open_store(path: PathLike) -> Simulations:
    """Every row that a store has finished, without its model."""
    folder = Path(path).expanduser().resolve()
    description = read_description(folder)
    chunks = chunks_in(folder, stamp_of(description))
    if not chunks:
        raise ValueError(f"the store {path} has no rows yet")
    if missing := gaps(chunks, chunks[-1].stop):
        raise ValueError(
            f"the store {path} lacks rows {missing[0].start:,} to {missing[0].stop - 1:,}. The "
            "call that made it will simulate them again"
        )
    # A batch that was cut short is replaced when the store is extended.
    if chunks[-1].stop % description["batch_size"]:
        chunks[-1] = chunks[-1].in_memory()
    prior = Prior.from_json(description["prior"])
    layout, given = DataLayout.from_json(description["layout"]), tuple(description["given"])
    return table_of_chunks(chunks, chunks[-1].stop, prior, layout, given)
