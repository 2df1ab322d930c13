"""Robust scaling of columns: fitted once in float64, then frozen."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array
from abi_fast.robust import robust_centre_and_spread
from abi_fast.transforms import Transform

MOST_FITTED_VALUES = 500_000
LEAST_GAIN = 0.05
"""In nats a row, for which a linear scale is given up."""
STRETCH_ALLOWANCE = 0.08
"""Over a bend alone, since an error in the upper tail is then not exponentiated."""


def evenly_spaced(rows: int, columns: int) -> slice:
    """Enough rows, from all over a table, to fit a scaling in bounded time and memory."""
    wanted = min(max(MOST_FITTED_VALUES // max(columns, 1), 2_000), 50_000)
    return slice(None, None, -(-rows // wanted) | 1)


@dataclasses.dataclass(frozen=True)
class Scaling:
    """``(g((x - origin) / unit) - centre) / spread``; g is asinh for the ``compressed`` columns.

    asinh is linear near its origin and logarithmic far from it, so it tames a heavy tail, and
    resolves a column that spans orders of magnitude. ``compressed`` is 0 for a linear column, 1 for
    asinh, and 2 for asinh below the origin only. With 3, g is log(expm1(exp(·))), which undoes a
    logarithm above the origin: a light upper tail, such as a gamma's, is then nearer to normal.
    """

    origin: NDArray[np.float64]
    unit: NDArray[np.float64]
    compressed: NDArray[np.int8]
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]

    @classmethod
    def fit(cls, values: NDArray[Any], bend: bool = True, logarithms: Any = False) -> Self:
        """Choose for each column the map under which it is most nearly normal.

        Without ``bend``, every map is linear. The columns that are ``logarithms`` bend only
        downwards: the exponential of a sinh would throw a slightly stray draw out to 1e300.
        """
        values = np.asarray(values, np.float64)
        median, robust = robust_centre_and_spread(values)
        least = values.min(axis=0)
        # For a column that starts at or near zero: logarithmic down to its small values.
        floor = np.where((least >= 0) & (least < robust), 0, median)
        small = np.quantile(np.where(values > floor, values - floor, robust), 0.02, axis=0)
        candidates = [(median, robust), (median, robust / 4), (floor, robust), (floor, small)]
        if np.any(logarithms):
            top = np.quantile(values, 0.98, axis=0)
            candidates.append((np.where(logarithms, top, median), np.where(logarithms, 1, robust)))

        plain = np.clip((values - median) / robust, -1e100, 1e100)
        best = np.log(robust * _spread(plain)) - LEAST_GAIN
        chosen: list[Any] = [
            median,
            robust,
            np.zeros(len(median), np.int8),
            plain.mean(axis=0),
            _spread(plain),
        ]
        # Two or three values have no tail to tame.
        varied = ((values > least) & (values < values.max(axis=0)) & (values != median)).any(axis=0)
        maps: Iterator[Candidate] = (
            _bent(values, origin, unit, logarithms) for origin, unit in candidates
        )
        if np.any(logarithms):
            origins = np.quantile(values, [0.2, 0.5, 0.8], axis=0)
            maps = itertools.chain(maps, (_stretched(values, one, logarithms) for one in origins))
        for fields, mapped, log_slope in maps if bend else []:
            loss = np.log(_spread(mapped)) - log_slope
            allowance = np.where((chosen[2] == 2) & (fields[2] == 3), STRETCH_ALLOWANCE, 0)
            better = varied & (loss < best + allowance)
            best = np.where(better, loss, best)
            fields += [mapped.mean(axis=0), _spread(mapped)]
            chosen = [np.where(better, new, old) for new, old in zip(fields, chosen, strict=True)]
        return cls(*chosen)

    @property
    def table(self) -> NDArray[np.float64]:
        """A row for each column: the ``Scale`` of ``csrc/math/transforms.h``."""
        fields = self.origin, self.unit, self.compressed, self.centre, self.spread
        return np.stack([*fields, -np.log(self.unit * self.spread)], axis=-1, dtype=np.float64)

    @functools.cached_property
    def _transform(self) -> Transform:
        return Transform(None, self.table)

    def forward(self, values: Array) -> Array:
        """``(..., columns)``, in float64."""
        return self._transform.forward(values)

    def log_derivative(self, values: Array) -> Array:
        """Of ``forward``, summed over the columns."""
        return self._transform.forward_with_log_derivative(values)[1]

    def inverse(self, scaled: Array) -> Array:
        return self._transform.inverse(scaled)


Candidate = tuple[list[Any], NDArray[np.float64], NDArray[np.float64]]
"""A map's origin, unit and code; the values under it; and its mean log-derivative."""


def _bent(values: NDArray[np.float64], origin: Array, unit: Array, logarithms: Any) -> Candidate:
    ratio = (values - origin) / unit
    curved = np.minimum(ratio, np.where(logarithms, 0, np.inf))
    log_slope = -np.log(unit) - np.log(np.hypot(1, curved)).mean(axis=0)
    code = np.where(logarithms, 2, 1).astype(np.int8)
    return [origin, unit, code], np.arcsinh(curved) + (ratio - curved), log_slope


def _stretched(values: NDArray[np.float64], origin: Array, logarithms: Any) -> Candidate:
    # Values that reach the upper end are so spread out that this map is not chosen.
    shifted = (values - origin).clip(max=100)
    level = shifted.clip(min=-40)
    rest = np.log(-np.expm1(-np.exp(level)))
    log_slope = np.where(logarithms, (level - rest).mean(axis=0), -np.inf)
    return [origin, 1.0, np.int8(3)], np.exp(level) + rest + (shifted - level), log_slope


def _spread(values: NDArray[np.float64]) -> NDArray[np.float64]:
    # A rare value must not be scaled far out, as its sd would do to a column of zeros with a one.
    return np.where(np.ptp(values, axis=0) > 0, np.maximum(values.std(axis=0), 0.25), 1)
