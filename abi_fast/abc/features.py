"""The row of numbers by which a data set is compared with the observed one."""

import numpy as np

from abi_fast.abc.options import Options
from abi_fast.abc.summaries import BuiltInSummary, summarize
from abi_fast.backends import Array, Backend, on_host
from abi_fast.model.datasets import Datasets
from abi_fast.model.layout import DataLayout
from abi_fast.robust import robust_centre_and_spread
from abi_fast.seeds import generator

SLICES_PER_COLUMN = 4
EXACT_BITS = 44


class Features:
    """From data sets as long as ``observed`` to a table, whose failed rows are not finite.

    A row is the summaries if there are any. If not, it is the data themselves, with exchangeable
    trials sorted; or, for the Wasserstein distance, the sorted values along each of some directions
    (Rabin, Peyré, Delon and Bernot, 2011).
    """

    def __init__(self, layout: DataLayout, observed: Datasets, options: Options) -> None:
        self.layout, self.summaries = layout, options.summaries
        self.length = len(observed.values)
        self._missing = np.flatnonzero([kind.missing for kind in layout.kinds])
        self._is_users = callable(options.distance)
        self._is_exact = options.epsilon == 0
        own = (not isinstance(one, BuiltInSummary) for one in self.summaries)
        self.has_users_function = self._is_users or any(own)
        is_set = layout.trials is not None and not self.summaries
        self._is_sorted = is_set and not self._is_users
        has_columns = len(layout.columns) + len(self._missing) > 1
        # No one order of trials brings the nearest together in every column.
        by_default = is_set and has_columns and options.distance is None and options.epsilon is None
        self.is_wasserstein = options.distance == "wasserstein" or by_default
        if self.is_wasserstein and not is_set:
            raise ValueError(
                "the Wasserstein distance compares sets of trials: it needs a model with trials=, "
                "and no summary"
            )
        if self._is_users and len(self._missing) and not self.summaries:
            raise ValueError("a distance function needs a summary of data with missing values")
        self.projection: tuple[Array, Array] | None = None
        if self.is_wasserstein:
            self.projection = _projection(self._filled(observed.values), options)
        #: Whether a row is just the data set's values.
        self.is_plain = not (self.summaries or self._is_sorted or len(self._missing))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one data set, as a user's function sees it."""
        if self.layout.lengths is None:
            return self.layout.shape
        width = len(self.layout.columns)
        return (self.length,) if width == 1 else (self.length, width)

    def name(self, column: int) -> str:
        """What a message calls a column of the table."""
        if self.summaries:
            return f"summary {column}"
        if self.is_plain or (self.length == 1 and column < len(self.layout.columns)):
            return f"column {self.layout.columns[column % len(self.layout.columns)]!r}"
        if self._is_axis(column):
            rank, name = column % self.length, self.layout.columns[column // self.length]
            return f"sorted value {rank} of column {name!r}"
        return f"{'sorted ' * self._is_sorted}value {column}"

    def in_units(self, column: int, value: float) -> float:
        """A value in a column of the table, in the user's units where it has any."""
        if self.projection is None or not self._is_axis(column):
            return value
        (centre, directions), axis = self.projection, column // self.length
        return float(value / directions[axis, axis] + centre[axis])

    def _is_axis(self, column: int) -> bool:
        return self.is_wasserstein and column < self.length * len(self.layout.columns)

    def __call__(self, datasets: Datasets, backend: Backend) -> Array:
        count = len(datasets)
        if self.summaries:
            return self._summarized(datasets, backend)
        stack = self._filled(datasets.values).reshape(count, self.length, -1)
        if self.projection is not None:
            centre, directions = self.projection
            with np.errstate(invalid="ignore", over="ignore"):
                stack = directions @ (stack - centre).swapaxes(1, 2)
            stack.sort(axis=-1)
        elif self._is_sorted and stack.shape[2] == 1:
            stack = np.sort(stack, axis=1)
        elif self._is_sorted:
            # Covariates rank first, so that trials with the same ones line up.
            stack = in_order(stack, np.roll(stack, len(self._missing), 2))
        return stack.reshape(count, -1)

    def _filled(self, values: Array) -> Array:
        """With zero for a missing value, and a column that marks it."""
        if not len(self._missing):
            return values
        marks = np.isnan(values[:, self._missing])
        filled = np.hstack([values, marks])
        filled[:, self._missing] = np.where(marks, 0, values[:, self._missing])
        return filled

    def _summarized(self, datasets: Datasets, backend: Backend) -> Array:
        """A failed run never reaches a summary, which might hide it."""
        ran = ~self.layout.failed(datasets)
        data = datasets.values.reshape(len(datasets), *self.shape)
        if not ran.any():
            return np.full((len(ran), self.width), np.nan)
        data = data if ran.all() else data[ran]
        outputs = data[..., : self.layout.output_size] if self.layout.covariates else data
        context = datasets.context[on_host(ran)]
        parts = [
            summarize(one, outputs if isinstance(one, BuiltInSummary) else data, backend, context)
            for one in self.summaries
        ]
        table = np.full((len(ran), sum(part.shape[1] for part in parts)), np.nan)
        table[ran] = np.hstack(parts)
        if self._is_exact:
            # The last bits of a sum depend on the order of its terms, and must not spoil a match.
            return np.where(table == np.rint(table), table, _rounded(table, EXACT_BITS))
        return table

    def of_observed(self, observed: Datasets, index: int, backend: Backend) -> Array:
        """The float64 row of an observed data set, which settles the table's ``width``."""
        row = self(observed, backend)[0].astype(np.float64)
        if not np.isfinite(row).all():
            column = int(np.isfinite(row).argmin())
            raise ValueError(f"data set {index}: the observed {self.name(column)} is {row[column]}")
        self.width: int = len(row)
        return row


def in_order(stack: Array, keys: Array | None = None) -> Array:
    """Each data set with its trials sorted by their ``keys``, whose last column ranks first."""
    order = np.lexsort((stack if keys is None else keys).transpose(2, 0, 1))
    return np.take_along_axis(stack, order[..., None], 1)


def _rounded(values: Array, bits: int) -> Array:
    """To that many significant bits."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(fractions * 2**bits), exponents - bits)


def _projection(trials: Array, options: Options) -> tuple[Array, Array]:
    """An origin near the observed trials, and directions as rows: the axes, and some between.

    Both are coarse, so that many data sets have the same, and can share their simulations.
    """
    columns = trials.shape[1]
    centre, spread = robust_centre_and_spread(trials.astype(np.float64))
    spread = 2 ** np.rint(np.log2(spread))
    centre = np.rint(centre / (2**20 * spread)) * (2**20 * spread) + 0.0
    if isinstance(options.scale, np.ndarray):
        spread = options.given_scale(columns)
    elif not options.is_scaled or columns == 1:
        spread = np.ones(columns)
    between = generator(0).normal(size=((SLICES_PER_COLUMN - 1) * columns * (columns > 1), columns))
    between /= np.linalg.norm(between, axis=1, keepdims=True)
    return centre, np.vstack([np.eye(columns), between]) / spread
