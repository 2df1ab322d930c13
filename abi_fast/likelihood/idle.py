"""Columns that say nothing of the parameters.

A flow that must model many such columns finds chance patterns in them, which then move the
posterior. So they are a factor of their own, which never sees the parameters. If a dependence is
missed, the posterior is that of the other columns: wider, but not wrong.
"""

import numpy as np

from abi_fast.model.supports import Array
from abi_fast.pacing import row_blocks

LEAST_IDLE = 8
LEAST_ROWS = 1_000
MOST_MOMENTS = 2_000_000
WAVES = 6
LARGEST_SCORE = 6.0
"""In standard errors: chance gives it to one of the most moments in about 1 table of 250."""
SHUFFLES = 6


def idle_columns(features: Array, contexts: Array) -> Array:
    """Which features, alone and in pairs, are unrelated to the contexts and to the other ones."""
    (count, size), none = features.shape, np.zeros(features.shape[1], bool)
    shapes = contexts.shape[1] * (WAVES + contexts.shape[1] / 2)
    if size <= LEAST_IDLE or count < LEAST_ROWS or shapes * size**2 > MOST_MOMENTS:
        return none
    ranks, basis = _standardised(_ranks(features)), _basis(_ranks(contexts))
    single, paired = _scores(ranks, basis)
    is_used = np.maximum(abs(single).max(axis=0), abs(paired).max(axis=(0, 1))) > LARGEST_SCORE

    both = np.hstack([ranks, _standardised(ranks**2)])
    links = abs(_product(both, both)).reshape(2, size, 2, size).max(axis=(0, 2)) / count**0.5
    while (joining := (links[is_used] > LARGEST_SCORE).any(axis=0) & ~is_used).any():
        is_used |= joining
    if not is_used.any() or (~is_used).sum() < LEAST_IDLE:
        return none

    longest = basis[:, : 2 * contexts.shape[1]]

    # Many columns can say much together, though each says too little to be noticed.
    def pooled(shift: int) -> list[float]:
        scores = _scores(ranks[:, ~is_used], np.roll(longest, shift, axis=0))
        return [float((each**2).mean()) for each in scores]

    chance = np.array([pooled(count * (turn + 1) // (SHUFFLES + 1)) for turn in range(SHUFFLES)])
    is_telling = pooled(0) > chance.mean(axis=0) + LARGEST_SCORE * chance.std(axis=0, ddof=1)
    return none if is_telling.any() else ~is_used


def _ranks(table: Array) -> Array:
    from scipy.stats import rankdata

    return (rankdata(table, axis=0) - 0.5) / len(table)


def _standardised(table: Array) -> Array:
    return ((table - table.mean(axis=0)) / (table.std(axis=0) + 1e-6)).astype(np.float32)


def _basis(ranks: Array) -> Array:
    """Waves along each column, and products of the longest ones."""
    waves = [np.cos(np.pi * wave * ranks) for wave in range(1, WAVES + 1)]
    first, second = np.triu_indices(ranks.shape[1], 1)
    return _standardised(np.hstack([*waves, waves[0][:, first] * waves[0][:, second]]))


def _scores(columns: Array, basis: Array) -> tuple[Array, Array]:
    """Covariances of the basis with each column and with each product, in standard errors."""
    count, squares = len(columns), columns**2
    variances = _product(squares, squares) - _product(columns, columns) ** 2 / count
    products = np.array([_product(columns * shape[:, None], columns) for shape in basis.T])
    return _product(basis, columns) / count**0.5, products / np.sqrt(variances.clip(1))


def _product(left: Array, right: Array) -> Array:
    blocks = row_blocks(len(left), left.shape[1] * right.shape[1])
    return np.asarray(sum(left[block].T @ right[block] for block in blocks))
