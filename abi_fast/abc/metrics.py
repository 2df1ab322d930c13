"""Distances between rows of features, and the fitting of their scale."""

import dataclasses
import enum
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from abi_fast.abc.features import Features
from abi_fast.abc.options import Options
from abi_fast.abc.summaries import for_each_row
from abi_fast.backends import Array, on_host
from abi_fast.robust import robust_centre_and_spread

#: The limit that every simulation passes, unless it failed.
NO_LIMIT = float(np.finfo(np.float64).max)


class Norm(enum.IntEnum):
    """As in ``csrc/math/distances.h``."""

    EUCLIDEAN = 0
    MANHATTAN = 1
    CHEBYSHEV = 2
    WHITENED = 3


@dataclasses.dataclass(frozen=True)
class Metric:
    """The distance of a row from ``observed``.

    Kernels deal in *scores*: the distance over ``unit``, squared for the Euclidean norms.
    """

    observed: Array
    norm: Norm
    weights: Array
    unit: float = 1.0
    function: Callable[..., Any] | None = None
    shape: tuple[int, ...] = (-1,)
    """Of the rows that ``function`` is given."""

    @property
    def _power(self) -> int:
        return 2 if self.norm in (Norm.EUCLIDEAN, Norm.WHITENED) else 1

    def distance(self, scores: Any) -> Any:
        """The distances that have these scores."""
        return scores ** (1 / self._power) * self.unit

    def limit(self, distance: float) -> float:
        """The greatest score within ``distance``, allowing for rounding in its last digits."""
        return min(math.prod([distance / self.unit] * self._power) * (1 + 1e-15), NO_LIMIT)

    def for_kernel(self, table: Array) -> tuple[Array, "Metric"]:
        """The same scores without ``function``: a table of its results, measured from zero."""
        if self.function is None:
            return table, self
        table, scores = on_host(table), np.full((len(table), 1), np.nan)
        if (ran := np.isfinite(table).all(axis=1)).any():
            rows = table[ran].astype(np.float64).reshape(ran.sum(), *self.shape)
            observed = self.observed.reshape(self.shape)[()].copy()
            results = for_each_row("distance", self.function, rows, observed)
            if results.shape[1] != 1 or (results < 0).any():
                raise ValueError("the distance must return one number from 0 for each simulation")
            scores[ran] = results
        return scores, Metric(np.zeros(1), Norm.MANHATTAN, np.ones(1))


class Spread:
    """How the features of some simulations vary. Failed runs are left out."""

    def __init__(self, table: Array) -> None:
        self.table = table[np.isfinite(table).all(axis=1)].astype(np.float64)
        self.low = self.table.min(axis=0, initial=np.inf)
        self.high = self.table.max(axis=0, initial=-np.inf)
        # A sum that is always one, say, still differs in its last bits.
        self.varies = self.high - self.low > 2e-15 * np.maximum(abs(self.low), abs(self.high))
        self._fitted: tuple[Array, Array] | None = None

    def centre_and_scale(self) -> tuple[Array, Array]:
        """Robust estimates of each column's mean and sd."""
        self._fitted = self._fitted or robust_centre_and_spread(self.table)
        return self._fitted

    def is_continuous(self) -> bool:
        """Whether some column has fractions, and next to no value twice."""
        ordered = np.sort(self.table, axis=0)
        changes = (ordered[1:] != ordered[:-1]).sum(axis=0)
        has_fractions = (ordered != np.rint(ordered)).any(axis=0)
        return bool((has_fractions & (changes >= 0.98 * (len(ordered) - 1))).any())

    def scale(self, observed: Array) -> Array:
        """Each column's scale. One that has not varied is all but required to match."""
        if not len(self.table):
            return np.where(observed == 0, 1, abs(observed))
        centre, scale = self.centre_and_scale()
        size = np.maximum(abs(centre), abs(observed))
        return np.where(self.varies, scale, np.maximum(1e-3 * size, 1e-100))

    def whitening(self, observed: Array) -> Array:
        """The matrix that decorrelates the columns."""
        scale, varies = self.scale(observed), self.varies
        matrix = np.eye(len(scale))
        if varies.any():
            if len(self.table) <= 2 * varies.sum():
                raise ValueError(
                    f"the Mahalanobis distance cannot fit the covariance of {varies.sum():,} "
                    f"columns to {len(self.table):,} simulations: use fewer summaries"
                )
            scaled = (self.table - self.centre_and_scale()[0])[:, varies] / scale[varies]
            # A few wild rows would otherwise decide the whole covariance.
            sizes = np.maximum(abs(scaled).max(axis=1, keepdims=True) / 6, 1)
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scaled / sizes, rowvar=False)))
            sds = np.sqrt(np.maximum(variances, 1e-10 * variances[-1]))
            matrix[np.ix_(varies, varies)] = axes.T / sds[:, None]
        return matrix / scale


def fit_metric(options: Options, features: Features, observed: Array, spread: Spread) -> Metric:
    """The metric that the options ask for, scaled by ``spread`` if at all."""
    ones = np.ones(len(observed))
    if callable(options.distance):
        shape = features.shape if features.is_plain else (-1,)
        return Metric(observed, Norm.MANHATTAN, ones, function=options.distance, shape=shape)
    if features.is_wasserstein:
        return Metric(observed, Norm.MANHATTAN, ones, 1 / len(observed))
    if options.distance == "mahalanobis":
        return Metric(observed, Norm.WHITENED, spread.whitening(observed))
    norm = Norm[(options.distance or "euclidean").upper()]
    if options.is_scaled:
        return Metric(observed, norm, 1 / spread.scale(observed))
    weights = 1 / options.given_scale(len(observed))
    if options.epsilon == 0:
        # Any norm finds the same rows, and this one has no square to underflow.
        return Metric(observed, Norm.MANHATTAN if norm is Norm.EUCLIDEAN else norm, weights)
    # A power of two keeps the squares in range, and rounds nothing.
    typical = options.epsilon or float((spread.scale(observed) * weights).max())
    unit = math.ldexp(1, max(math.frexp(typical)[1] - 1, -1000))
    return Metric(observed, norm, weights / unit, unit)
