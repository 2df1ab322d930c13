"""Row numbers of a table so large that a list of them might not fit in memory."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class RandomRows:
    """The rows at which consecutive ``masks`` are true, held as a bit a row.

    The table is in random order already, but for runs of about ``run`` rows that share their
    parameters. So it can be read a stretch at a time.

    >>> RandomRows([np.array([False, True, True]), np.array([False, True])])[1:]
    array([2, 4])
    """

    def __init__(self, masks: Iterable[NDArray[np.bool_]], run: int = 1) -> None:
        self.run, self._bits, sizes = run, list[NDArray[np.uint8]](), [(0, 0)]
        for mask in masks:
            self._bits.append(np.packbits(mask))
            sizes.append((len(mask), int(np.count_nonzero(mask))))
        totals = np.cumsum(sizes, axis=0)
        self._first_rows, self._first_places = totals[:, 0], totals[:, 1]

    def __len__(self) -> int:
        return int(self._first_places[-1])

    def __getitem__(self, some: Any) -> NDArray[np.int64]:
        """By a slice or an array of positions, in ascending order."""
        places = np.arange(*some.indices(len(self))) if isinstance(some, slice) else some
        rows, cuts = np.empty(len(places), np.int64), places.searchsorted(self._first_places)
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            own = slice(cuts[at], cuts[at + 1])
            marked = np.flatnonzero(np.unpackbits(self._bits[at]).view(bool))
            rows[own] = self._first_rows[at] + marked[places[own] - self._first_places[at]]
        return rows
