"""The weighted particles of sequential ABC, and the shrinking region that they lie in."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abi_fast.abc.metrics import NO_LIMIT, Metric, Spread
from abi_fast.abc.sieve import Criterion, sift_table
from abi_fast.backends import Array, Backend


class Population(NamedTuple):
    """A row for each particle. ``ties`` are uniform numbers that rank equal scores."""

    free: Array
    parameters: Array
    features: Array
    scores: Array
    ties: Array
    log_weights: Array

    @classmethod
    def joined(cls, parts: Sequence["Population"]) -> "Population":
        """All the particles of several."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, rows: Array) -> "Population":
        """Some of the particles."""
        return Population(*(field.take(rows, axis=0) for field in self))

    @property
    def weights(self) -> Array:
        """Relative to the largest."""
        return np.exp(self.log_weights - self.log_weights.max(initial=-np.inf))


class Bound(NamedTuple):
    """Scores below ``limit``, and those equal to it whose tie is at most ``tie``."""

    metric: Metric
    limit: float = NO_LIMIT
    tie: float = 1.0

    def admitted(self, table: Array, ties: Array, backend: Backend) -> tuple[Array, Array]:
        """The scores and positions of the rows within the bound."""
        scores, rows = sift_table(table, Criterion(self.metric, self.limit), backend)
        within = (scores < self.limit) | (ties[rows] <= self.tie)
        return scores[within], rows[within]


class Region:
    """The simulations that count as a match.

    It only ever shrinks: when the metric changes, the old bound stays (Prangle, 2017). So every
    generation's particles within it are a weighted sample of the same posterior: none is wasted.
    """

    def __init__(self, metric: Metric, backend: Backend) -> None:
        self.bound, self.backend = Bound(metric), backend
        self._earlier: list[Bound] = []

    def on(self, backend: Any) -> "Region":
        """A copy for another back end, or for ``None`` while it travels to a worker."""
        placed = copy.copy(self)
        placed.backend = backend
        return placed

    def admitted(self, table: Array, ties: Array) -> tuple[Array, Array]:
        """The scores and positions of the rows within the region."""
        scores, rows = self.bound.admitted(table, ties, self.backend)
        for bound in self._earlier:
            if len(rows):
                _, still = bound.admitted(table.take(rows, axis=0), ties[rows], self.backend)
                scores, rows = scores[still], rows[still]
        return scores, rows

    def rescaled(self, population: Population, spread: Spread) -> Population:
        """Weigh the columns by how they now vary, and score the particles anew.

        No column's weight rises, so that the tolerances of successive generations never do.
        """
        metric, varies = self.bound.metric, spread.varies
        if varies.sum() < 2 or not len(population.scores):
            return population
        fitted = 1 / spread.scale(metric.observed)
        fitted *= (metric.weights / fitted)[varies].min()
        metric = dataclasses.replace(metric, weights=np.where(varies, fitted, metric.weights))
        self._earlier.append(self.bound)
        self.bound = Bound(metric)
        scores, _ = self.bound.admitted(population.features, population.ties, self.backend)
        return population._replace(scores=scores)

    def shrunk(self, population: Population, size: int, floor: float) -> tuple[Population, bool]:
        """Lower the bound, as far as ``floor``, while the particles are worth ``size`` draws.

        Returns those within it, and whether it is at the floor.
        """
        order = population.scores.argsort()
        if not np.diff(population.scores[order]).all():
            order = np.lexsort((population.ties, population.scores))
        log_weights = population.log_weights[order]
        weights = np.exp((log_weights - log_weights.max(initial=-np.inf)).clip(-300))
        is_enough = weights.cumsum() ** 2 >= size * (1 - 1e-9) * (weights**2).cumsum()
        if not is_enough.any():
            return population, False
        count = int(is_enough.argmax()) + 1
        last = order[count - 1]
        limit, tie = float(population.scores[last]), float(population.ties[last])
        is_lowest = limit <= floor
        if is_lowest:
            count, limit, tie = int((population.scores <= floor).sum()), floor, 1.0
        self.bound = Bound(self.bound.metric, limit, tie)
        return population.at(order[:count]), is_lowest
