"""Local-linear regression adjustment (Beaumont, Zhang and Balding, 2002)."""

import numpy as np

from abi_fast.backends import Array
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Interval, Simplex
from abi_fast.transforms import Unbounding

FEWEST_ROWS = 8
# Relative to the variance of a column. The last is no adjustment at all.
PENALTIES = (1e-8, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, np.inf)


def adjusted(
    prior: Prior, parameters: Array, gaps: Array, distances: Array, weights: Array | None
) -> Array:
    """The parameters, moved to where they would lie if ``gaps`` from the observed were zero.

    The regression is on the unbounded scale, so they stay in their supports. Discrete parameters
    stay as they are, and each of their values has a regression of its own.
    """
    placed = [
        (at, one) for at, one in prior.placed_supports() if isinstance(one, Interval | Simplex)
    ]
    moves = np.zeros(prior.size, bool)
    for columns, _ in placed:
        moves[columns] = True
    unbounding = Unbounding([support for _, support in placed])
    free = unbounding.forward(parameters[:, moves])
    # Epanechnikov's kernel, a little wide so that rows tied at the tolerance still count.
    nearness = 1 - (distances / (1.05 * distances.max() or 1)) ** 2
    nearness = nearness if weights is None else nearness * weights
    for rows in _groups(parameters[:, ~moves]):
        if len(rows) >= FEWEST_ROWS:
            free[rows] = _regressed(free[rows], gaps[rows], nearness[rows] / nearness[rows].sum())
    result = parameters.copy()
    result[:, moves] = unbounding.inverse(free)
    if prior.has_density and not prior.is_independent:
        # A sampler's support can be narrower than its bounds.
        outside = np.isneginf(prior.log_prob(result))
        result[outside] = parameters[outside]
    return result


def _groups(labels: Array) -> list[Array]:
    if not labels.size:
        return [np.arange(len(labels))]
    _, groups, sizes = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    return np.split(groups.ravel().argsort(kind="stable"), sizes.cumsum()[:-1])


def _regressed(free: Array, gaps: Array, weights: Array) -> Array:
    """The fit at zero plus each row's residual, by ridge regression.

    Each row is left out of its own fit, both to choose the penalty and for its residual. With many
    summaries and few rows, ordinary residuals would be far too small.
    """
    gaps = gaps[:, np.ptp(gaps, axis=0) > 0]
    if not gaps.size:
        return free
    gaps = gaps / np.ptp(gaps, axis=0)
    centre, mean, roots = weights @ gaps, weights @ free, np.sqrt(weights)[:, None]
    sds = np.sqrt(weights @ (gaps - centre) ** 2)
    design = (gaps - centre) / sds
    left, singular, right = np.linalg.svd(roots * design, full_matrices=False)
    projected = left.T @ (roots * (free - mean))
    result, least = free, np.full(free.shape[1], np.inf)
    for penalty in PENALTIES:
        gains = singular / (singular**2 + penalty)
        slopes = right.T @ (gains[:, None] * projected)
        leverage = weights + left**2 @ (gains * singular)
        residuals = (free - mean - design @ slopes) / np.maximum(1 - leverage, 1e-12)[:, None]
        error = weights @ residuals**2
        moved = mean - (centre / sds) @ slopes + residuals if penalty < np.inf else free
        result, least = np.where(error < least, moved, result), np.minimum(error, least)
    return result
