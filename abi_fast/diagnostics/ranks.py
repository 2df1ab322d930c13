"""Where true parameters lie among their posterior draws.

If the posterior is exact, the truth is one more draw. So its rank is uniform for any quantity that
treats it and the draws alike, and that is why moments here pool the truth with the draws.
"""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from abi_fast.model.supports import Array

CACHED_VALUES = 2**16
MOST_CORRELATED = 50
"""Correlations are checked among this many first columns."""
NEGLIGIBLE_VARIANCE = 1e-9


@dataclasses.dataclass(frozen=True)
class Placement:
    """Each field has a row for each data set. Ranks are on a scale from 0 to 1.

    ``residuals`` is the truth, whitened by the posterior's covariance. ``pooled`` holds the means
    and sds of the draws and the truth together, which say nothing of any rank.
    """

    truth: Array
    means: Array
    sds: Array
    ranks: Array
    tarp_ranks: Array
    residuals: Array
    pooled: Array

    @classmethod
    def of(
        cls, truth: Array, draws: Array, references: Array, units: Array, rng: np.random.Generator
    ) -> Self:
        """``draws`` is ``(datasets, draws, d)``. TARP measures from ``references`` in ``units``."""
        step = CACHED_VALUES // draws[0].size + 1
        parts = (slice(start, start + step) for start in range(0, len(truth), step))
        return cls.joined(
            [cls._of_few(truth[p], draws[p], references[p], units, rng) for p in parts]
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @classmethod
    def _of_few(
        cls, truth: Array, draws: Array, references: Array, units: Array, rng: np.random.Generator
    ) -> Self:
        count = draws.shape[1]
        # Measured from the truth, which is then zero, so that a large offset costs no precision.
        errors = np.subtract(draws.transpose(0, 2, 1), truth[..., None], order="C")
        ranks = rank_of_zero(errors, rng)
        errors /= units[:, None]
        # A wild draw must not overflow the sums of squares.
        errors.clip(-1e100, 1e100, out=errors)

        sums, squares = errors.sum(axis=-1), np.einsum("ndl,ndl->nd", errors, errors)
        variances = (squares - sums**2 / count).clip(0) / (count - 1)
        centres = sums / (count + 1)
        spreads = np.sqrt((squares / (count + 1) - centres**2).clip(0))

        # A draw's squared distance from the reference, less the truth's.
        towards = (truth - references) / units
        excess = np.einsum("ndl,ndl->nl", errors, errors) + 2 * (towards[:, None] @ errors)[:, 0]

        some = np.s_[:, :MOST_CORRELATED]
        return cls(
            truth,
            truth + units * sums / count,
            units * np.sqrt(variances),
            ranks,
            rank_of_zero(excess, rng),
            _whitened_zero(errors[some], centres[some], spreads[some], rng),
            np.hstack([truth + units * centres, spreads]),
        )


def rank_of_zero(values: Array, rng: np.random.Generator) -> Array:
    """Among the last axis, with ties broken at random, so that it is uniform on any support."""
    below = (values < 0).sum(axis=-1, dtype=np.int32)
    is_tied = values == 0
    ties = is_tied.sum(axis=-1) if is_tied.any() else 0
    return (below + rng.random(below.shape) * (ties + 1)) / (values.shape[-1] + 1)


def _whitened_zero(
    errors: Array, centres: Array, spreads: Array, rng: np.random.Generator
) -> Array:
    spreads = np.where(spreads > 0, spreads, 1)
    products = errors @ errors.transpose(0, 2, 1) / (errors.shape[-1] + 1)
    covariances = products - centres[:, :, None] * centres[:, None]
    variances, axes = np.linalg.eigh(covariances / (spreads[:, :, None] * spreads[:, None]))
    along = np.einsum("nd,ndk->nk", -centres / spreads, axes)
    # Noise stands in along an axis on which nothing varies, such as the sum of shares.
    is_flat = variances < NEGLIGIBLE_VARIANCE
    along /= np.sqrt(np.where(is_flat, 1, variances))
    return np.einsum("ndk,nk->nd", axes, np.where(is_flat, rng.normal(size=along.shape), along))


def units_of(parameters: Array) -> Array:
    """Each column's interquartile range, or else its range, or else 1."""
    least, low, high, greatest = np.quantile(parameters, [0, 0.25, 0.75, 1], axis=0)
    return np.where(high > low, high - low, np.where(greatest > least, greatest - least, 1))


def normal_scores(ranks: Array) -> Array:
    """Standard normal if the ranks are uniform. For a normal posterior, they are errors in sds."""
    from scipy.special import ndtri

    return ndtri(ranks.clip(1e-12, 1 - 1e-12))


def central(ranks: Array) -> Array:
    """The level of the least central interval that holds the truth."""
    return np.abs(2 * ranks - 1)


def ecdf(ranks: Array, levels: Array) -> Array:
    """The share of each column of ``ranks`` that is at most each level, ``(levels, columns)``."""
    columns = np.sort(ranks.reshape(len(ranks), -1).T)
    counts = [column.searchsorted(levels, side="right") for column in columns]
    return np.stack(counts, axis=-1) / len(ranks)


def distance_from_uniform(ranks: Array) -> Array:
    """The Kolmogorov-Smirnov distance of each column."""
    middles = (np.arange(len(ranks)) + 0.5) / len(ranks)
    return np.abs(np.sort(ranks.T) - middles).max(axis=-1) + 0.5 / len(ranks)


def simultaneous_band(count: int, levels: Array, confidence: float = 0.95) -> tuple[Array, Array]:
    """Limits that the ECDF of ``count`` uniform ranks stays within at all of ``levels`` at once.

    They are binomial quantiles at a level found by simulation (Säilynoja, Bürkner and Vehtari,
    2022). ``levels`` must rise from 0 to 1.
    """
    from scipy.stats import binom

    steps = np.random.default_rng(0).multinomial(count, np.diff(levels, prepend=0), 2_000)
    tails = np.geomspace(1e-5, 0.25, 100)[:, None]
    lows, highs = binom.ppf(tails, count, levels).clip(0), binom.isf(tails, count, levels)
    curves = steps.cumsum(axis=1)
    held = [
        ((curves >= low) & (curves <= high)).all(axis=1).mean()
        for low, high in zip(lows, highs, strict=True)
    ]
    narrowest = max(np.count_nonzero(np.array(held) >= confidence) - 1, 0)
    return lows[narrowest] / count, highs[narrowest] / count
