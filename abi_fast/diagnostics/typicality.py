"""Whether a data set is like those that the model gives, judged from a vector that describes it.

A mixture of normals scores how surprising a vector is. Ranking that score among simulations that
the mixture has not seen gives a p-value, which is valid however well the mixture fits (Vovk,
Gammerman and Shafer, 2005).
"""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np

from abi_fast.backends import beside, is_on_gpu, on_host
from abi_fast.model.supports import Array

FALSE_ALARM_RATE = 0.01
MOST_FITTED_ROWS = 3_000
MOST_RANKED_ROWS = 10_000
MOST_COMPONENTS = 16
MOST_AXES = 16
"""A longer vector is reduced to this many principal axes, and two measures of the rest."""
MOST_ROTATED_COLUMNS = 1_024
ROTATION_VALUES = 2**15
BLOCK_VALUES = 2**18
ROUNDING = 1e-4
"""Scores that differ by less, in proportion, are tied: count data give the same few many times."""


@dataclasses.dataclass(frozen=True)
class Typicality:
    """Plain arrays. ``rotation`` is empty if vectors are short, and ``scores`` is sorted."""

    centre: Array
    rotation: Array
    whitening: Array
    shifts: Array
    costs: Array
    scores: Array

    @classmethod
    def fit(
        cls,
        vectors: Callable[[Array], Array],
        rows: Array,
        weights: Array | None,
        rng: np.random.Generator,
    ) -> Self:
        """From ``vectors(some)`` for some of ``rows``, whose ``weights`` make them the model's."""
        order = rng.permutation(len(rows))
        fitted, ranked = np.split(order, [min(len(rows) // 3, MOST_FITTED_ROWS)])
        if weights is not None:
            fitted, ranked = (_resampled(part, weights[part]) for part in (fitted, ranked))
        step = BLOCK_VALUES // vectors(rows[:1]).shape[1] + 1

        def over(part: Array, function: Callable[[Array], Array]) -> Array:
            blocks = np.split(np.sort(rows[part]), range(step, len(part), step))
            return np.concatenate([function(vectors(block)) for block in blocks])

        table = over(fitted, _thinned)
        centre, rotation = table.mean(axis=0), _rotation(table)
        reduced = over(fitted, lambda block: _reduced(block, centre, rotation))
        test = cls(centre, rotation, *_mixture(reduced.astype(np.float64), rng), np.empty(0))
        scores = np.sort(over(ranked[:MOST_RANKED_ROWS], test._surprise))
        padded = scores + ROUNDING * (1 + np.abs(scores))
        return dataclasses.replace(test, scores=padded.astype(np.float32))

    def p_values(self, vectors: Array) -> Array:
        """For each row, the share of the model's data sets that are at least as surprising."""
        below = self.scores.searchsorted(on_host(self._surprise(vectors)))
        return (len(self.scores) + 1 - below) / (len(self.scores) + 1)

    def is_atypical(self, vectors: Array) -> Array:
        """Whether each p-value is at most the stated rate."""
        place = int(FALSE_ALARM_RATE * (len(self.scores) + 1))
        return on_host(self._surprise(vectors)) > (self.scores[-place] if place else np.inf)

    def _surprise(self, vectors: Array) -> Array:
        reduced = _reduced(vectors, beside(vectors, self.centre), beside(vectors, self.rotation))
        mixture = [beside(vectors, part) for part in (self.whitening, self.shifts, self.costs)]
        step = BLOCK_VALUES // len(self.shifts)
        if len(reduced) <= step:
            return _costs(reduced, *mixture).min(axis=1)
        blocks = np.split(reduced, range(step, len(reduced), step))
        return np.concatenate([_costs(block, *mixture).min(axis=1) for block in blocks])


def _resampled(rows: Array, weights: Array) -> Array:
    """As many rows again, each as often as its weight says, and in their given order."""
    cumulative = np.cumsum(weights)
    count = min(len(rows), MOST_RANKED_ROWS)
    return rows[cumulative.searchsorted((np.arange(count) + 0.5) / count * cumulative[-1])]


def _thinned(vectors: Array) -> Array:
    return vectors[:, :: -(-vectors.shape[1] // MOST_ROTATED_COLUMNS)]


def _rotation(table: Array) -> Array:
    """Whitened principal axes: the widest, and then as many of the narrowest as are cheap."""
    size = table.shape[1]
    if size <= MOST_AXES + 2:
        return np.empty((size, 0), np.float32)
    variances, axes = np.linalg.eigh(np.cov(table.T))
    whitened = axes / np.sqrt(variances.clip(0) + 1e-6 * variances[-1] + 1e-12)
    narrowest = min(ROTATION_VALUES // size, size) - MOST_AXES
    return np.hstack([whitened[:, -MOST_AXES:], whitened[:, :narrowest]], dtype=np.float32)


def _reduced(vectors: Array, centre: Array, rotation: Array) -> Array:
    if not rotation.size:
        return vectors
    rotated = (_thinned(vectors) - centre).dot(rotation)
    rest = rotated[:, MOST_AXES:]
    rotated[:, MOST_AXES] = np.log1p(_squared_lengths(rest))
    rotated[:, MOST_AXES + 1] = np.abs(vectors).max(axis=1)
    return rotated[:, : MOST_AXES + 2]


def _squared_lengths(table: Array) -> Array:
    # NumPy does not hand vecdot over to CuPy.
    return (table * table).sum(axis=-1) if is_on_gpu(table) else np.vecdot(table, table)


def _costs(table: Array, whitening: Array, shifts: Array, costs: Array) -> Array:
    """Twice each row's negative log-density under each component, up to a constant."""
    whitened = (table.dot(whitening) - shifts).reshape(len(table), len(costs), -1)
    return _squared_lengths(whitened) + costs


def _mixture(table: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """By k-means, and then a few steps in which each row goes to its likeliest component."""
    # The farthest rows of a heavy tail would widen every component.
    distances = np.abs(table).max(axis=1)
    table = table[distances <= np.quantile(distances, 0.995)]
    count, size = table.shape
    wanted = min(count // (40 + 10 * size) + 1, MOST_COMPONENTS)
    centres = table[rng.choice(count, wanted, replace=False)]
    for _ in range(6):
        owners = (np.vecdot(centres, centres) - 2 * table @ centres.T).argmin(axis=1)
        centres = np.array([table[owners == owner].mean(axis=0) for owner in np.unique(owners)])
    for _ in range(2):
        owners = _costs(table, *_components(table, owners)).argmin(axis=1)
    return _components(table, owners)


def _components(table: Array, owners: Array) -> tuple[Array, Array, Array]:
    size = table.shape[1]
    groups = [table[owners == owner] for owner in np.unique(owners)]
    counts = np.array([len(group) for group in groups])
    centres = np.array([group.mean(axis=0) for group in groups])
    scatters = np.array([_scatter(group) for group in groups])
    # Small groups borrow their shape from the rest, and none shrinks to a point.
    borrowed = size * scatters.sum(axis=0) / len(table)
    floor = 1e-4 * _scatter(table) / len(table) + 1e-6 * np.eye(size)
    variances, axes = np.linalg.eigh((scatters + borrowed) / (counts + size)[:, None, None] + floor)
    variances = variances.clip(1e-6)
    whitening = axes / np.sqrt(variances)[:, None]
    shifts = (centres[:, None] @ whitening).ravel()
    return np.hstack(list(whitening)), shifts, np.log(variances).sum(axis=1) - 2 * np.log(counts)


def _scatter(table: Array) -> Array:
    centred = table - table.mean(axis=0)
    return centred.T @ centred
