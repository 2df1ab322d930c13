"""A prior over named parameters, and the table that holds their values."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from abi_fast.backends import on_host
from abi_fast.checks import whole_number
from abi_fast.model.labels import Label, are_text
from abi_fast.model.scipy_distribution import as_distribution
from abi_fast.model.sources import Independent, Sampled, Sampler
from abi_fast.model.supports import Array, Discrete, Integers, Support
from abi_fast.model.tables import (
    NamedColumns,
    UnreadableValue,
    as_array,
    as_numbers,
    element_names,
    listed,
    named_columns,
)
from abi_fast.pacing import paced_ranges
from abi_fast.seeds import Seed, resolve_seed, stream_key


class Prior:
    """Independent named parameters, each with a built-in or a frozen SciPy distribution.

    A table of parameters is a float64 array with one row a draw and one column for each of
    ``columns``. ``supports`` covers those columns in order.

    >>> import abi_fast as abi
    >>> prior = abi.Prior(p=abi.Beta(1, 1), w=abi.Normal(0, 1, size=2))
    >>> prior.columns
    ('p', 'w[0]', 'w[1]')
    >>> prior.sample(5, seed=1).shape
    (5, 3)
    """

    def __init__(self, /, **named: Any) -> None:
        if not named:
            raise ValueError("a prior needs a parameter, as in Prior(p=Beta(1, 1))")
        self._adopt(Independent({name: as_distribution(name, one) for name, one in named.items()}))

    def _adopt(self, source: Independent | Sampled) -> "Prior":
        self._source = source
        self.shapes: dict[str, tuple[int, ...]] = source.shapes
        self.names: tuple[str, ...] = tuple(self.shapes)
        self.slices: dict[str, slice] = {}
        columns: list[str] = []
        for name, shape in self.shapes.items():
            self.slices[name] = slice(len(columns), len(columns) + math.prod(shape))
            columns += element_names(name, shape)
        self.columns: tuple[str, ...] = tuple(columns)
        self.size: int = len(columns)
        self.supports: tuple[Support, ...] = sum(source.supports.values(), ())
        self.has_density: bool = source.has_density
        self.can_sample: bool = isinstance(source, Independent) or source.sampler is not None
        self.is_independent: bool = isinstance(source, Independent)
        #: What the native kernel draws this prior from, or None if it needs Python.
        self.native_table: Array | None = source.native_table
        return self

    @classmethod
    def from_sampler(
        cls,
        sampler: Sampler,
        bounds: Mapping[str, Any] | None = None,
        log_prob: Callable[..., Any] | None = None,
    ) -> "Prior":
        """A prior from ``sampler(rng, n)``, which returns a dict of arrays with ``n`` rows.

        ``bounds`` maps a name to ``(low, high)``. Integer arrays are discrete parameters.
        ``log_prob`` takes the arrays by name, or as one dict, and returns one number a row.

        >>> def ordered(rng, n):
        ...     low, high = np.sort(rng.uniform(size=(2, n)), axis=0)
        ...     return {"low": low, "high": high}
        >>> Prior.from_sampler(ordered, bounds={"low": (0, 1), "high": (0, 1)}).names
        ('low', 'high')
        """
        return cls.__new__(cls)._adopt(Sampled.probed(sampler, bounds or {}, log_prob))

    def sample(self, n: int, seed: Seed = None) -> Array:
        """``n`` draws, shaped ``(n, size)``: those that ``Model.simulate`` makes with this seed."""
        n = whole_number("n", n, low=0)
        key = stream_key(resolve_seed(seed), "prior")
        table = np.empty((n, self.size))
        for start, stop in paced_ranges(n, 1024, 2**20 // self.size):
            table[start:stop] = self.draw(key, start, stop)
        return table

    def draw(self, key: int, start: int, stop: int) -> Array:
        """Rows ``start`` to ``stop`` of the stream ``key``. A row is the same in any range."""
        return self._source.draw(key, start, stop)

    def log_prob(self, parameters: Any) -> Array:
        """The log-density of each row of ``parameters``: minus infinity outside the support."""
        table = self.as_matrix(parameters)
        inside = self.contains(table)
        rows = table if inside.all() else table[inside]
        result = np.full(len(table), -np.inf)
        blocks = {name: rows[:, columns] for name, columns in self.slices.items()}
        if len(rows) or not self.has_density:
            result[inside] = self._source.log_density(blocks)
        return result

    def contains(self, table: Array) -> Array:
        """Which rows of an ``(n, size)`` table are in the support."""
        inside = np.ones(len(table), dtype=bool)
        for columns, support in self.placed_supports():
            inside &= support.contains(table[:, columns])
        return inside

    def placed_supports(self) -> Iterator[tuple[slice, Support]]:
        """Each support, with the columns that it spans."""
        start = 0
        for support in self.supports:
            yield slice(start, start + support.size), support
            start += support.size

    def name_at(self, column: int) -> str:
        """The parameter that a column of a table belongs to."""
        return next(name for name, at in self.slices.items() if column < at.stop)

    def labels(self, name: str) -> tuple[Label, ...]:
        """The strings that ``name`` can be, or nothing if it is a number."""
        support = self._source.supports[name][0]
        return support.values if isinstance(support, Discrete) and are_text(support.values) else ()

    def values_of(self, name: str, table: Array) -> Array:
        """One parameter from the last axis of ``table``, in its own shape and with its labels."""
        values = table[..., self.slices[name]].reshape(table.shape[:-1] + self.shapes[name])
        labels = self.labels(name)
        if not labels:
            return values
        values = on_host(values)
        if np.isnan(values).any():  # The draws of a data set that was not answered.
            return np.array([*labels, None])[np.nan_to_num(values, nan=-1).astype(np.intp)]
        return np.array(labels)[values.astype(np.intp)]

    def as_inputs(self, table: Array) -> dict[str, Array]:
        """A table by name, as a simulator takes it: whole-valued parameters are int64."""
        inputs = {name: self.values_of(name, table) for name in self.names}
        for name, supports in self._source.supports.items():
            if all(map(_is_whole, supports)):
                inputs[name] = inputs[name].astype(np.int64)
        return inputs

    def as_matrix(self, parameters: Any) -> Array:
        """An ``(n, size)`` float64 table from a dict, a data frame, ``Draws`` or an array.

        In a dict, a single value stands for every row. A flat array is one row, unless the prior
        has a single column.
        """
        named = named_columns(parameters)
        if named is not None:
            blocks = [self.read_values(name, self._find(name, named)) for name in self.names]
            counts = {len(block) for block in blocks} - {1} or {1}
            if len(counts) > 1:
                lengths = dict(zip(self.names, map(len, blocks), strict=True))
                raise ValueError(f"the numbers of values differ: {lengths}")
            table = np.empty((counts.pop(), self.size))
            for columns, block in zip(self.slices.values(), blocks, strict=True):
                table[:, columns] = block
        else:
            table = self._read_array(as_array(parameters))
        if table.size and np.isnan(table.min()):
            row, column = np.argwhere(np.isnan(table))[0]
            raise ValueError(f"{self.columns[column]!r} is NaN in row {row}")
        return table

    def _find(self, name: str, named: NamedColumns) -> Array:
        own = named.without_others(name, self.names)
        elements = self.columns[self.slices[name]]
        if name in own or elements[0] not in own:
            return own[name]
        stacked = np.stack([own[element] for element in elements], axis=-1)
        return stacked.reshape(stacked.shape[:-1] + self.shapes[name])

    def _read_array(self, array: Array) -> Array:
        if array.ndim < 2 and self.size in (1, array.size):
            array = array.reshape(-1, self.size)
        if array.ndim != 2 or array.shape[1] != self.size:
            raise ValueError(
                f"expected shape (n, {self.size}) for {listed(self.columns)}, not {array.shape}"
            )
        if array.dtype.kind not in "biuf":
            return self.as_matrix(dict(zip(self.columns, array.T, strict=True)))
        return array.astype(np.float64, copy=False)

    def read_values(self, name: str, values: Any) -> Array:
        """One value of ``name``, or one for each row, as a 2-D block of a table."""
        shape = self.shapes[name]
        try:
            numbers = as_numbers(as_array(values), self.labels(name))
        except UnreadableValue as error:
            raise ValueError(f"{name!r}: {error}") from None
        if shape not in (numbers.shape, numbers.shape[1:]):
            raise ValueError(
                f"{name!r} must have shape {shape}, or that for each row, not {numbers.shape}"
            )
        return numbers.reshape(-1, math.prod(shape)).astype(np.float64, copy=False)

    @property
    def functions(self) -> tuple[Any, ...]:
        """The user's sampler and density, if it has any: what ``to_json`` leaves out."""
        source = self._source
        return (source.sampler, source.density) if isinstance(source, Sampled) else ()

    def to_json(self) -> dict[str, Any]:
        """A plain description. Of a sampler it keeps only the names, shapes and bounds."""
        return self._source.to_json()

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Prior":
        """The prior that ``to_json`` described."""
        source = Sampled.from_json(saved) if "sampled" in saved else Independent.from_json(saved)
        return cls.__new__(cls)._adopt(source)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Prior):
            return NotImplemented
        samplers = [getattr(prior._source, "sampler", None) for prior in (self, other)]
        return samplers[0] == samplers[1] and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash((self.columns, self.supports))

    def __repr__(self) -> str:
        if isinstance(self._source, Sampled):
            return f"Prior.from_sampler(<{', '.join(self.names)}>)"
        named = self._source.distributions.items()
        return f"Prior({', '.join(f'{name}={one!r}' for name, one in named)})"


def _is_whole(support: Support) -> bool:
    if isinstance(support, Discrete):
        return all(isinstance(value, int) for value in support.values)
    return isinstance(support, Integers)
