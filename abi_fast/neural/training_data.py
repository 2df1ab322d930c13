"""Encoded rows for training and for validation, in bounded memory."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Backend
from abi_fast.checks import whole_number
from abi_fast.model.layout import LengthRange
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.random_rows import RandomRows
from abi_fast.neural.trainer import TrainingRows
from abi_fast.seeds import generator
from abi_fast.storage import PathLike

DEFAULT_SIMULATIONS = 10_000
LEAST_ROWS = 50
RESIDENT_VALUES = 2**23
HELD_OUT_VALUES = 2**22
MOST_HELD_OUT = 20_000
PIECE_VALUES = 2**18
MASK_ROWS = 2**15
MOST_SHUFFLED = 2**21

Tables = tuple[NDArray[np.float32], NDArray[np.float32]]
Encode = Callable[[NDArray[np.int64]], Tables]
"""From row numbers to their features and contexts."""


def lengths_of(model: Model | Simulations) -> LengthRange | None:
    # A model's layout would cost a simulation, beyond the budget.
    declared = model.declared if isinstance(model, Model) else model.layout
    return declared.trials or declared.steps


def table_of(
    source: Model | Simulations,
    simulations: int | None,
    seed: int,
    progress: bool | None,
    backend: Backend | None = None,
    store: PathLike | None = None,
) -> Simulations:
    """A model's simulations, or a table's first rows."""
    if isinstance(source, Model):
        count = DEFAULT_SIMULATIONS if simulations is None else simulations
        count = whole_number("simulations", count, LEAST_ROWS)
        return source.simulate(count, seed, progress=progress, device=backend, store=store)
    if simulations is None:
        return source
    return source[: whole_number("simulations", simulations, LEAST_ROWS, len(source))]


def rows_where(
    masks: Iterable[NDArray[np.bool_]], table: Simulations, values: int, run: int = 1
) -> Any:
    """Where consecutive masks are true, in a ``table`` of that many ``values``.

    It is an array, or ``RandomRows`` if the table is large and allows it.
    """
    if values > RESIDENT_VALUES and table.is_in_random_order:
        return RandomRows(masks, run)
    return np.flatnonzero(np.concatenate([*masks]))


def usable_rows(table: Simulations) -> tuple[Any, NDArray[np.float64] | None]:
    """The rows that ran and that the prior allows, and every row's weight under the prior."""
    weights, failed = table.importance_weights(), table.failed
    if weights is None and not table.layout.lengths:
        masks = (~part for part in np.array_split(failed, len(failed) // MASK_ROWS + 1))
        rows = rows_where(masks, table, len(table) * (table.prior.size + len(table.layout.columns)))
    else:
        rows = np.flatnonzero(~failed if weights is None else ~failed & (weights > 0))
    worth = len(rows)
    if weights is not None and worth:
        worth = int(weights[rows].sum() ** 2 / (weights[rows] ** 2).sum())
    if worth < LEAST_ROWS:
        raise ValueError(
            f"training needs {LEAST_ROWS} simulations or more. Of these {len(table):,}, "
            f"{table.failed.sum():,} failed"
            + ("" if weights is None else f", and weighted to the prior they are worth {worth}")
        )
    return rows, weights


class TrainingData:
    """A random split of ``rows``. A table too large to hold encoded is visited a part at a time."""

    flow_set = FlowSet
    _loaded: tuple[int, TrainingRows] | None

    def __init__(
        self,
        encode: Encode,
        rows: NDArray[np.int64] | RandomRows,
        weights: NDArray[np.float64] | None,
        validation: float | None,
        key: int,
        backend: Backend,
    ) -> None:
        self.backend = backend.for_training
        self._encode, self._weights = encode, weights
        if validation is None:
            width = sum(part.shape[1] for part in encode(rows[:1]))
            held = min(len(rows) // 10, MOST_HELD_OUT, max(HELD_OUT_VALUES // width, 500))
        else:
            held = min(max(round(validation * len(rows)), 2), len(rows) - 2)
        shuffled = len(rows)
        if isinstance(rows, RandomRows):  # Only so many that the held-out rows are of many runs.
            shuffled = min(held * rows.run, shuffled, MOST_SHUFFLED)
        self._rows, self._order = rows, generator(key).permutation(shuffled)
        self.held_out_rows = self._between(0, held)
        shares = np.ones(held) if weights is None else weights[self.held_out_rows]
        self.held_out_shares = shares / shares.sum()
        self.count = len(rows) - held
        self._load_held_out()

    def part(self, turn: int) -> TrainingRows:
        """The parts in rotation. Drop one before asking for the next."""
        index = turn % self.parts
        if self._loaded is None or self._loaded[0] != index:
            self._loaded = None
            start, stop = (
                len(self.held_out_rows) + self.count * at // self.parts for at in (index, index + 1)
            )
            self._loaded = index, self._load(self._between(start, stop))
        return self._loaded[1]

    def mapped(self, change: Callable[[NDArray[Any], NDArray[Any]], Tables]) -> Self:
        """The same split of the rows, with ``change(features, contexts)`` in their place."""
        other = copy.copy(self)
        other._encode = lambda rows: change(*self._encode(rows))
        other._load_held_out()
        return other

    def _between(self, start: int, stop: int) -> NDArray[np.int64]:
        unshuffled = np.arange(max(start, len(self._order)), stop)
        return self._rows[np.concatenate([np.sort(self._order[start:stop]), unshuffled])]

    def _load_held_out(self) -> None:
        self._widths = [part.shape[1] for part in self._encode(self.held_out_rows[:1])]
        self.features, self.context = self._widths
        self._width = self.features + self.context
        self.held_out = self._load(self.held_out_rows)
        self.parts = -(-self.count * self._width // RESIDENT_VALUES)
        self._loaded = None

    def _load(self, rows: NDArray[np.int64]) -> TrainingRows:
        tables: list[Any] = [np.empty((len(rows), n), "f") for n in self._widths]
        step = PIECE_VALUES // self._width + 1
        for piece in (slice(start, start + step) for start in range(0, len(rows), step)):
            tables[0][piece], tables[1][piece] = self._encode(rows[piece])
        if self._weights is not None:
            tables.append(self._weights[rows] / self._weights[rows].mean())
        return TrainingRows(*(self.backend.asarray(table, np.float32) for table in tables))
