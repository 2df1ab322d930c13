"""Fits of the small ARMA models that have a moving average, as statistics of any series.

An autoregression needs many lags to imitate observation noise or differencing, and a network learns
their long filters slowly. These are auxiliary models in the sense of indirect inference
(Gouriéroux, Monfort and Renault, 1993): they need not be true.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Call, cpu_backend
from abi_fast.neural.summaries.description import Table

POINTS = 6
"""Along each axis of a grid, which spans ``REACH`` sds either side of the last grid's mean."""
REACH = 3
_CELLS = (np.indices((POINTS, POINTS)).reshape(2, -1, 1) + 0.5) / POINTS


@dataclasses.dataclass(frozen=True)
class Family:
    """``coefficients`` maps the square from -1 to 1 onto its stationary, invertible members."""

    name: str
    poles: int
    coefficients: Callable[[Table, Table], tuple[Table, Table, Table]]


FAMILIES = (
    Family("ARMA(1, 1)", 1, lambda a, b: (a, b, 0 * a)),
    Family("MA(2)", 0, lambda a, b: (0 * a, a + a * b, b)),
)


@dataclasses.dataclass(frozen=True)
class Fit:
    """Means under the likelihood, with the two ``sds`` on the square. The last axis is series."""

    coefficients: Table
    sds: Table
    level: Table
    log_variance: Table


def fit(family: Family, values: Table, lengths: NDArray[Any], longest: int) -> Fit:
    """Of each row of ``values``, by quadrature on grids that close in on the likelihood's mass."""
    count, padding = len(values), -len(values) % 16
    by_step = np.pad(values.T.astype(np.float32), [(0, 0), (0, padding)])
    ends = np.pad(lengths.astype(np.float32), (0, padding))
    low, high = np.full((2, 1, len(ends)), -1.0), np.ones((2, 1, len(ends)))
    # A grid is at best a third as wide as the last, and an sd shrinks as the root of the length.
    for _ in range(3 + round(math.log(longest, 9))):
        points = low + (high - low) * _CELLS
        coefficients = np.array(family.coefficients(*points), np.float32)
        deviances, *others = fits_at(coefficients, by_step, ends, family.poles).astype(float)
        weights = np.exp((deviances.min(axis=0) - deviances) / 2)
        weights /= weights.sum(axis=0)
        mean = (weights * points).sum(axis=1, keepdims=True)
        variance = (weights * (points - mean) ** 2).sum(axis=1, keepdims=True)
        sds = np.sqrt(variance + ((high - low) / POINTS) ** 2 / 12)
        low, high = np.maximum(mean - REACH * sds, -1), np.minimum(mean + REACH * sds, 1)
    means = (weights * np.array([*coefficients, *others])).sum(axis=1)[:, :count]
    return Fit(means[1 - family.poles : 3 - family.poles], sds[:, 0, :count], *means[3:])


def fits_at(coefficients: Table, by_step: Table, lengths: Table, skipped: int) -> Table:
    """The deviance, level and log variance at each of ``coefficients``. See ``arma_fits``."""
    fits = np.empty_like(coefficients)
    call = Call(
        "arma_fits",
        1,
        values=np.ascontiguousarray(by_step),
        lengths=lengths,
        steps=len(by_step),
        series=len(lengths),
        skipped=skipped,
        candidates=coefficients.shape[1],
        coefficients=coefficients,
        fits=fits,
    )
    cpu_backend().launch(call)
    return fits
