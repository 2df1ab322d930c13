"""Forecasts, from the data, of which way a posterior errs. For an exact one they are useless.

A parameter times the sign of such a forecast is a data-dependent test quantity (Modrák et al.,
2023), and its rank is the parameter's own or the mirror image. Each forecast is learned from
earlier data sets only, so under an exact posterior these ranks are still independent and uniform.
"""

from collections.abc import Callable, Iterator

import numpy as np

from abi_fast.model.supports import Array

MOST_FEATURES = 1_000
FEATURE_VALUES = 2**20
ROWS_A_LESSON = 32


def condensed(features: Array, datasets: int) -> Array:
    """With neighbouring columns summed, if ``datasets`` such rows would take too much memory."""
    most = min(max(FEATURE_VALUES // datasets, 16), MOST_FEATURES)
    step = -(-features.shape[1] // most)
    starts = np.arange(0, features.shape[1], step)
    return np.add.reduceat(np.nan_to_num(features, nan=0), starts, axis=1)


def forecast_signs(
    features: Array, errors: Callable[[slice], Array]
) -> Iterator[tuple[Array, Array]]:
    """Consecutive rows of ``errors``, and whether each entry was forecast to be negative."""
    low, middle, high = np.quantile(features, [0.1, 0.5, 0.9], axis=0)
    # The bend tames heavy tails, whatever the units.
    linear = _standardised(np.arctan2(features - middle, (high - low) / 2))
    terms = np.hstack(
        [linear, _standardised(linear**2), _standardised(linear[:, 1:] * linear[:, :-1])]
    )
    evidence = np.zeros((terms.shape[1], errors(slice(1)).shape[1]), np.float32)
    start = 0
    while start < len(terms):
        rows = slice(start, start + min(max(ROWS_A_LESSON, start // 4), 1_024))
        found = errors(rows)
        # Cubing lets a few telling terms outweigh many idle ones.
        yield found, terms[rows] @ (evidence * evidence * evidence) < 0
        evidence += terms[rows].T @ found.astype(np.float32)
        start = rows.stop


def _standardised(table: Array) -> Array:
    centred = table - table.mean(axis=0)
    return (centred / np.maximum(centred.std(axis=0), 1e-6)).astype(np.float32)
