"""Many data sets in one table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from abi_fast.model.supports import Array

BLOCK_VALUES = 2**17


class Datasets:
    """Data sets as float32 or float64 ``values``, shaped ``(rows, columns)``.

    Without ``offsets`` a row is a data set. With them a row is a trial or a step, and data set
    ``j`` is ``values[offsets[j]:offsets[j + 1]]``. ``context`` is float64, one row a data set.
    """

    __slots__ = ("context", "offsets", "values")

    def __init__(self, values: Array, offsets: Array | None, context: Array) -> None:
        self.values, self.offsets, self.context = values, offsets, context

    @classmethod
    def joined(cls, parts: Sequence["Datasets"]) -> "Datasets":
        """All the data sets of several, in order."""
        values = np.concatenate([part.values for part in parts])
        context = np.concatenate([part.context for part in parts])
        if parts[0].offsets is None:
            return cls(values, None, context)
        return cls(values, offsets_of(np.concatenate([part.lengths for part in parts])), context)

    def __len__(self) -> int:
        return len(self.context)

    @property
    def lengths(self) -> Array:
        """The number of rows in each data set."""
        return np.ones(len(self), np.int64) if self.offsets is None else np.diff(self.offsets)

    def __getitem__(self, index: Any) -> "Datasets":
        """Some of the data sets, by a slice (which shares memory), a position, or an array."""
        index = as_selection(index, len(self))
        if self.offsets is None:
            return Datasets(self.values[index], None, self.context[index])
        starts = self.offsets[:-1][index]
        lengths = self.offsets[1:][index] - starts
        offsets = offsets_of(lengths)
        if isinstance(index, slice) and index.step in (None, 1) and len(starts):
            values = self.values[starts[0] : starts[0] + offsets[-1]]
        else:
            values = self.values[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])]
        return Datasets(values, offsets, self.context[index])

    def owners(self, rows: Array) -> Array:
        """The data set that each of some rows belongs to."""
        return rows if self.offsets is None else self.offsets.searchsorted(rows, side="right") - 1

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """The values in pieces that stay in cache, each with its first row."""
        step = BLOCK_VALUES // self.values.shape[1] + 1
        for start in range(0, len(self.values), step):
            yield start, self.values[start : start + step]

    def __repr__(self) -> str:
        return f"<Datasets: {len(self):,} in a table of shape {self.values.shape}>"


def offsets_of(lengths: Any) -> Array:
    """Where each data set starts, and where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def positions_within(offsets: Array) -> Array:
    """Each row's position in its own data set."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def as_selection(index: Any, count: int) -> Any:
    """An index that keeps the leading axis: a single position becomes a slice."""
    if isinstance(index, int | np.integer):
        position = range(count)[index]
        return slice(position, position + 1)
    return index
