"""The classifier two-sample test (Lopez-Paz and Oquab, 2017)."""

from typing import Any

import numpy as np

from abi_fast.checks import whole_number
from abi_fast.draws import Draws
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed, named_columns
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

FOLDS = 5
LEAST_DRAWS = 20
MOST_DRAWS = 10_000
LEAST_WIDTH, MOST_WIDTH = 20, 256


def c2st(first: Any, second: Any, seed: Seed = None, *, folds: int = FOLDS) -> float:
    """How often a classifier tells which of two sets a draw is from: 0.5 if alike, up to 1.

    Each is ``Draws``, or an array ``(draws, d)``; equally many of each are used, 10,000 at most.
    The network is that of Lueckmann et al. (2021), scored on ``folds`` of five held-out folds.

    >>> rng = np.random.default_rng(1)
    >>> round(c2st(rng.normal(0, 1, 2_000), rng.normal(1, 1, 2_000), seed=1), 1)
    0.7
    """
    from abi_fast.diagnostics.classifier import fit_predict

    folds = whole_number("folds", folds, high=FOLDS)
    rng = generator(stream_key(resolve_seed(seed), "c2st"))
    tables = _matched(first, second)
    count = min(*map(len, tables), MOST_DRAWS)
    pairs = np.stack([table[rng.choice(len(table), count, replace=False)] for table in tables], 1)
    rows = _standardised(pairs.reshape(2 * count, -1))
    # Folds take the two sets in turns, as unequal shares would pull the score below a half.
    labels, fold_of = np.tile([False, True], count), np.arange(2 * count) // 2 % FOLDS
    width = min(max(10 * rows.shape[1], LEAST_WIDTH), MOST_WIDTH)
    hits = []
    for held in (fold_of == fold for fold in range(folds)):
        guesses = fit_predict(rows[~held], labels[~held], rows[held], width, rng.integers(2**32))
        hits.append(guesses == labels[held])
    return float(np.concatenate(hits).mean())


def _matched(first: Any, second: Any) -> list[Array]:
    """Two tables with their columns in the same order."""
    named = [named_columns(one) for one in (first, second)]
    priors = [one.prior for one in (first, second) if isinstance(one, Draws)]
    if any(isinstance(one, Draws) and one.is_many for one in (first, second)):
        raise ValueError("c2st compares the draws of one data set: index them first")
    if priors:
        first, second = priors[0].as_matrix(first), priors[0].as_matrix(second)
    elif any(named):
        names = next(one.names for one in named if one)
        if all(named) and len({len(one.names) for one in named if one}) > 1:
            raise ValueError(f"both sets must have just the columns {listed(names)}")
        first, second = (
            np.column_stack([columns[name] for name in names]) if columns else plain
            for columns, plain in zip(named, (first, second), strict=True)
        )
    tables = [np.asarray(one, np.float64) for one in (first, second)]
    tables = [table[:, None] if table.ndim == 1 else table for table in tables]
    shapes = [table.shape for table in tables]
    if any(len(shape) != 2 or 0 in shape for shape in shapes) or shapes[0][1] != shapes[1][1]:
        raise ValueError(f"c2st needs two tables (draws, d) with the same d, not shapes {shapes}")
    if min(map(len, tables)) < LEAST_DRAWS or not all(np.isfinite(one).all() for one in tables):
        raise ValueError(f"c2st needs {LEAST_DRAWS} draws or more in each set, all of them finite")
    return tables


def _standardised(table: Array) -> Array:
    """Robustly, or else a few far draws would squeeze the rest into one point."""
    low, middle, high = np.quantile(table, [0.16, 0.5, 0.84], axis=0)
    spreads = np.where(high > low, (high - low) / 2, table.std(axis=0))
    scores = (table - middle) / np.where(spreads > 0, spreads, 1)
    return (4 * np.arcsinh(scores / 4)).astype(np.float32)
